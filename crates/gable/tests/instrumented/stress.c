// Programs that are hard on the recorder. The argument says which.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile long sink, ticks;
static pthread_mutex_t heap_lock = PTHREAD_MUTEX_INITIALIZER;

int linked(int);
void *__libc_malloc(size_t);

KEPT void step(void) { sink++; }
KEPT void on_tick(int number) { ticks += number == SIGALRM; }
KEPT void under_lock(void) { sink++; }

// A probe that allocated would wait for this lock for ever.
void *malloc(size_t size) {
    pthread_mutex_lock(&heap_lock);
    under_lock();
    void *memory = __libc_malloc(size);
    pthread_mutex_unlock(&heap_lock);
    return memory;
}

// The recorder calls these too, and so meets probes while it works.
void *memset(void *to, int byte, size_t size) {
    void *start = to;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
    return start;
}

void *memcpy(void *to, const void *from, size_t size) {
    void *start = to;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return start;
}

KEPT void *briefly(void *unused) { return step(), unused; }

KEPT long descend(long depth) { return sink = depth == 0 ? 0 : descend(depth - 1) + 1; }

KEPT void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
        for (int i = 0; i < 100000; i++)
            sink++;
}

KEPT void nap_and_exit(void) { usleep(50000), exit(3); }

KEPT double scale(const double *values, unsigned count, double factor) {
    double sum = 0;
    for (unsigned row = 0; row < count; row++) // first loop
        for (unsigned i = 0; i <= row; i++)
            sum += values[i] * factor;
    while (sum > 1 && count-- > 0) // second loop
        sum /= 2;
    return sum;
}

static void interrupt(void) {
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    long steps = 0;
    for (; ticks < 300; steps++)
        step();
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld\n", steps, ticks);
}

// The plugin is found only through the search path of the library that opens it.
static void open_plugins(void) {
    for (int round = 0; round < 3; round++)
        printf("%d\n", linked(round));
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "interrupt"))
        interrupt();
    if (!strcmp(mode, "plugins"))
        open_plugins();
    if (!strcmp(mode, "spin"))
        spin();
    if (!strcmp(mode, "exit"))
        nap_and_exit();
    if (!strcmp(mode, "environment"))
        printf("%s\n", getenv("GREETING"));
    for (int i = 0; i < 7 && !strcmp(mode, "loops"); i++)
        printf("%g\n", scale((double[]){1, 2, 3}, 3, i % 2));
    for (int i = 0; i < 300 && !strcmp(mode, "threads"); i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, briefly, NULL);
        pthread_join(thread, NULL);
    }
    if (!strcmp(mode, "kill")) {
        descend(20000);
        for (int i = 0; i < 30000; i++)
            step();
        raise(SIGKILL);
    }
    if (!strcmp(mode, "pause")) {
        int (*pause)(long) = dlsym(RTLD_DEFAULT, "roctxProfilerPause");
        int (*resume)(long) = dlsym(RTLD_DEFAULT, "roctxProfilerResume");
        step(), pause(0), descend(10), step(), resume(0), step();
    }
}
