// Threads, plug-ins and resources, chosen by the first argument.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t barrier;

static void *meet(void *result) {
    for (int i = 0; i < 3; i++)
        pthread_barrier_wait(&barrier);
    return result;
}

static void *join_cancelled(void *thread) {
    pthread_cancel(pthread_self());
    pthread_join(*(pthread_t *)thread, NULL);
    return NULL;
}

// Prints what a profiler must leave as it is.
static int threads(void) {
    pthread_t workers[2], self = pthread_self();
    void *result;
    pthread_barrier_init(&barrier, NULL, 3);
    for (int i = 0; i < 2; i++)
        pthread_create(&workers[i], NULL, meet, "done");
    errno = EDOM;
    meet(NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(workers[i], &result);
    printf("%s, errno kept: %d\n", (char *)result, errno == EDOM);

    pthread_create(&workers[0], NULL, join_cancelled, &self);
    pthread_join(workers[0], &result);
    printf("cancelled: %d, dlerror: %d\n", result == PTHREAD_CANCELED, dlerror() != NULL);
    for (int number = 1; number < SIGRTMAX; number++) {
        struct sigaction action;
        if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN)
            printf("signal %d is handled\n", number);
    }
    return 7;
}

// The first library has a private OpenMP runtime, and the second a global one.
static int plugins(char **paths) {
    void *first = dlopen(paths[0], RTLD_NOW | RTLD_LOCAL);
    if (!first || !dlopen(paths[1], RTLD_NOW | RTLD_GLOBAL))
        return 1;
    printf("total %d\n", ((int (*)(void))dlsym(first, "run"))());
    return 0;
}

static double thread_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int resources(void) {
    void (*push)(const char *) = dlsym(RTLD_DEFAULT, "kokkosp_push_profile_region");
    void (*pop)(void) = dlsym(RTLD_DEFAULT, "kokkosp_pop_profile_region");
    size_t size = 64 << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    push("touch");
    memset(memory, 1, size);
    pop();
    push("sleep");
    for (int i = 0; i < 10; i++)
        usleep(10000);
    pop();
    push("compute");
    for (double end = thread_seconds() + 0.05; thread_seconds() < end;) {
    }
    pop();
    return 0;
}

static void spin(void) {
    for (double end = thread_seconds() + 0.1; thread_seconds() < end;) {
    }
}

static void *first_worker(void *unused) {
    spin();
    return unused;
}

static void *second_worker(void *unused) {
    spin();
    return unused;
}

static int workers(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, first_worker, NULL);
    pthread_create(&second, NULL, second_worker, NULL);
    spin();
    return pthread_join(first, NULL) || pthread_join(second, NULL);
}

int main(int count, char **words) {
    if (count == 4)
        return plugins(words + 2);
    if (!strcmp(words[1], "workers"))
        return workers();
    return strcmp(words[1], "threads") ? resources() : threads();
}
