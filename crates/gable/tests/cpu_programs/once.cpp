// Programs that one run finds hard, one for each first argument. The second gives the rounds.
// With -DLARGE the file has too much code to get its probes before it starts.
extern "C" {
#include "marks.h"
}
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#ifdef LARGE
__asm__(".text\n.fill 3000000, 1, 0xcc");
#endif

static const int STEPS = 60000;
static long rounds;

// It does 16 FLOPs in every 6 steps, and 1 more at the end.
extern "C" KERNEL double branches(double x) {
    for (int step = 0; step < STEPS; step++) {
        x *= 0.75;
        if (step % 3 == 0)
            x += 1.25;
        switch (step % 6) {
        case 0:
            x = (x + 1.5) * 0.125 + 3.5;
            break;
        case 1:
            continue;
        case 2:
            x = x * 0.375 + 2.5;
            break;
        case 3:
            x = x * 0.625 - 1.75;
            break;
        case 4:
            x -= 4.5;
            break;
        }
        __asm__ volatile("" : "+x"(x));
    }
    return x + 0.5;
}

// 2 FLOPs in each step.
extern "C" KERNEL double throws(double x) {
    for (int step = 0; step < STEPS; step++)
        x = x * 0.5 + 1.5;
    throw x;
}

static double work() {
    double x = 1;
    for (long round = 0; round < rounds; round++) {
        try {
            throws(branches(x));
        } catch (double thrown) {
            x = thrown + round;
        }
    }
    return x;
}

static void in_threads(int count) {
    static pthread_barrier_t all;
    pthread_barrier_init(&all, 0, count);
    std::vector<double> results(count);
    std::vector<std::thread> threads;
    for (double &result : results)
        threads.emplace_back([&result] {
            pthread_barrier_wait(&all);
            result = work();
        });
    for (auto &thread : threads)
        thread.join();
    for (double result : results)
        printf("%.17g\n", result);
}

static int count_threads() {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (dirent *task = readdir(tasks))
        count += task->d_name[0] != '.';
    return count;
}

extern "C" KERNEL void read_often(const volatile char *bytes, long size) {
    for (long pass = 0; pass < rounds; pass++)
        for (long at = 0; at < size; at += 64)
            (void)bytes[at];
}

int main(int count, char **words) {
    if (count < 3)
        return 2;
    auto is = [&](const char *name) { return strcmp(words[1], name) == 0; };
    rounds = atol(words[2]);
    if (is("threads"))
        in_threads(atoi(words[3]));
    else if (is("marked"))
        for (int call = 0; call < 50; call++)
            RANGE("work", work());
    else if (is("killed")) {
        work();
        raise(SIGKILL);
    } else if (is("cached")) {
        // The array stays in the cache, and each part is new to the model when its turn comes.
        const long part = 128 << 10, parts = 32;
        char *bytes = (char *)memset(malloc(parts * part), 1, parts * part);
        for (long at = 0; at < parts * part; at += part)
            RANGE("cached", read_often(bytes + at, part));
    } else if (is("raw-exit")) {
        RANGE("work", work());
        syscall(SYS_exit, 5);
    } else if (is("alone")) {
        if (fork() == 0) {
            unshare(0);
            printf("%d thread\n", count_threads());
            return 0;
        }
        wait(0);
        printf("%.17g\n", work());
        pthread_exit(0);
    } else
        return 2;
}
