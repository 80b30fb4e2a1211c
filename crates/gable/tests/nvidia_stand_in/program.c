// A CUDA program for the stand-in. Each argument is one step: a number launches that row of the
// table, `!` begins a command to run as a child, and some words take a value after `=`.

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

int cuInit(unsigned flags);
int cuCtxSynchronize(void);
size_t standInKernels(void);
void standInSetDevice(uint32_t device);
int standInLaunch(size_t row, bool valid, uint32_t more_blocks);
int standInSetStream(uint32_t stream);
void standInLaunchWaiter(size_t row);
int standInCapture(bool begin);
int standInLaunchGraph(void);
int standInReset(void);

typedef uint64_t (*Function)(const void *, uint32_t, uint64_t *);

// What follows `word=` in a step; null in any other step.
static const char *value_of(const char *step, const char *word) {
    const size_t length = strlen(word);
    return !strncmp(step, word, length) && step[length] == '=' ? step + length + 1 : NULL;
}

// Finds Kokkos's tool as Kokkos does. Without one, it looks among the program's own libraries.
static uint64_t call(const char *function, const void *argument) {
    uint64_t id;
    void *library = dlopen(getenv("KOKKOS_TOOLS_LIBS"), RTLD_NOW);
    return ((Function)dlsym(library, function))(argument, 0, &id);
}

static bool annotate(const char *step) {
    static const char *const hooks[][2] = {
        {"push", "roctxRangePushA"},
        {"pop", "roctxRangePop"},
        {"for", "kokkosp_begin_parallel_for"},
        {"end-for", "kokkosp_end_parallel_for"},
        {"region", "kokkosp_push_profile_region"},
        {"end-region", "kokkosp_pop_profile_region"},
    };
    static uint64_t started;
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; ++i)
        if (value_of(step, hooks[i][0]) || !strcmp(step, hooks[i][0]))
            return call(hooks[i][1], value_of(step, hooks[i][0])), true;
    if (value_of(step, "start"))
        return started = call("roctxRangeStartA", value_of(step, "start")), true;
    if (!strcmp(step, "stop"))
        return call("roctxRangeStop", (void *)started), true;
#ifdef WITH_NVTX
    if (value_of(step, "nvtx"))
        return nvtxRangePushA(value_of(step, "nvtx")), true;
    if (!strcmp(step, "end-nvtx"))
        return nvtxRangePop(), true;
#endif
    return false;
}

// A real driver has such a thread.
static void *await_events(void *nothing) {
    while (poll(NULL, 0, 100) == 0)
        ;
    abort();
    return nothing;
}

int main(int argc, char **argv) {
    cuInit(0);
    for (int i = 1; i < argc; ++i) {
        const char *step = argv[i];
        if (!strcmp(step, "all"))
            for (size_t row = 0; row < standInKernels(); ++row)
                standInLaunch(row, true, 0);
        else if (!strcmp(step, "invalid"))
            standInLaunch(0, false, 0);
        else if (value_of(step, "larger"))
            standInLaunch(atoi(value_of(step, "larger")), true, 1);
        else if (value_of(step, "gpu"))
            standInSetDevice(atoi(value_of(step, "gpu")));
        else if (value_of(step, "stream"))
            standInSetStream(atoi(value_of(step, "stream")));
        else if (value_of(step, "waiter"))
            standInLaunchWaiter(atoi(value_of(step, "waiter")));
        else if (!strcmp(step, "wait"))
            cuCtxSynchronize();
        else if (!strcmp(step, "capture") || !strcmp(step, "end-capture"))
            standInCapture(!strcmp(step, "capture"));
        else if (!strcmp(step, "graph"))
            standInLaunchGraph();
        else if (!strcmp(step, "events"))
            pthread_create(&(pthread_t){0}, NULL, await_events, NULL);
        else if (!strcmp(step, "subscribe"))
            call("cuptiSubscribe", NULL);
        else if (!strcmp(step, "reset"))
            standInReset();
        else if (step[0] == '!' && system(step + 1))
            return 1;
        else if (!strcmp(step, "_exit"))
            _exit(0);
        else if (step[0] != '!' && !annotate(step))
            standInLaunch(atoi(step), true, 0);
    }
}
