/* Programs that use ROCTx in known ways. The first argument names one. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void ranges(const char *name, int count) {
    for (int i = 0; i < count; ++i) {
        roctxRangePush(name);
        roctxRangePop();
    }
}

static void print_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    printf("%lld\n", now.tv_sec * 1000000000LL + now.tv_nsec);
}

static void *stop_range(void *id) {
    roctxNameOsThread("stopper");
    roctxRangeStop(*(roctx_range_id_t *)id);
    ranges("in thread", 1);
    return NULL;
}

static void in_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, work, argument) == 0);
    pthread_join(thread, NULL);
}

static void basics(void) {
    roctx_thread_id_t thread;
    assert(roctxGetThreadId(&thread) == 0 && thread == (roctx_thread_id_t)getpid());
    print_time();
    errno = EDOM;
    assert(roctxRangePush("outer") == 0);
    assert(errno == EDOM);
    roctx_range_id_t overlapping = roctxRangeStart("overlapping");
    assert(roctxRangePush("a \"b\",\nc") == 1);
    roctxMark("mark");
    usleep(20000);
    assert(roctxRangePop() == 1);
    assert(roctxRangePop() == 0);
    print_time();
    in_thread(stop_range, &overlapping);
}

/* The C library itself takes a few bytes for the first range of a thread. */
static void heap(void) {
    char name[200];
    ranges("first", 1);
    size_t used = mallinfo2().uordblks;
    for (int i = 0; i < 1000; ++i) {
        snprintf(name, sizeof name, "%0*d", i % 190, i);
        ranges(name, 1);
    }
    assert(mallinfo2().uordblks == used);
}

static void unbalanced(void) {
    assert(roctxRangePop() < 0);
    roctxRangeStop(12345);
    roctxMark(NULL);
    roctxRangePush("left open");
    ranges("whole", 1);
}

static void pauses(void) {
    ranges("at first", 1);
    roctxProfilerResume(0);
    roctxProfilerResume(0);
    roctxRangePush("into a pause");
    roctxProfilerPause(0);
    ranges("after one pause", 1);
    roctxProfilerPause(0);
    roctxRangePush("out of a pause");
    roctxProfilerResume(0);
    ranges("resumed", 1);
    roctxRangePop();
    roctxProfilerPause(0);
    roctxRangePop();
    roctxMark("paused");
}

/* Parent and child both record, and then die of the signal. */
static void die(int signal) {
    roctxRangePush("open");
    ranges("before", 10);
    const pid_t child = fork();
    ranges(child ? "parent" : "child", 10000);
    if (child)
        wait(NULL);
    else
        roctxRangePop();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(signal);
}

static void *short_lived(void *unused) {
    ranges("in thread", 1);
    return unused;
}

/* Prints by how many kB the peak of memory grew. */
static void churn(void) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    for (int i = 0; i < 300; ++i)
        in_thread(short_lived, NULL);
    for (int i = 0; i < 20000; ++i) {
        char name[1000];
        snprintf(name, sizeof name, "%0999d", i);
        ranges(name, 1);
    }
    getrusage(RUSAGE_SELF, &after);
    printf("%ld\n", after.ru_maxrss - before.ru_maxrss);
}

/* Files can grow no further than `bytes`, as on a disk that fills up. */
static void limited(rlim_t bytes) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
    for (int i = 0; i < 50000; ++i)
        roctxMark("mark");
    puts("ran on");
}

static void wait_for_signal(void) {
    ranges("early", 100);
    printf("%d\n", getpid());
    fflush(stdout);
    alarm(60);
    pause();
}

static void outlive_parent(void) {
    if (fork())
        return;
    for (int i = 0; i < 30; ++i)
        ranges("orphan", 1), usleep(10000);
}

int main(int argc, char **argv) {
    const char *name = argv[1];
    const int number = argc > 2 ? atoi(argv[2]) : 0;
    if (!strcmp(name, "basics"))
        basics();
    else if (!strcmp(name, "heap"))
        heap();
    else if (!strcmp(name, "unbalanced"))
        unbalanced();
    else if (!strcmp(name, "pauses"))
        pauses();
    else if (!strcmp(name, "die"))
        die(number);
    else if (!strcmp(name, "churn"))
        churn();
    else if (!strcmp(name, "limited"))
        limited(number);
    else if (!strcmp(name, "wait"))
        wait_for_signal();
    else if (!strcmp(name, "outlive"))
        outlive_parent();
    else if (!strcmp(name, "ranges"))
        ranges("range", number);
    else if (!strcmp(name, "late"))
        ranges("early", 1), usleep(number), ranges("late", 1);
    else if (!strcmp(name, "exec"))
        ranges("before exec", 2), execl(argv[0], argv[0], "ranges", "3", NULL);
    else
        return 2;
}
