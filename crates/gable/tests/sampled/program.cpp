// A program whose profile is known. Its first argument picks what it does. Work is measured in
// processor time, so that a busy machine changes nothing.

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>

#define APART __attribute__((noinline))

static volatile double sink;

static double cpu_ms() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

#define BURN(ms)                                                                                   \
    for (double end = cpu_ms() + (ms); cpu_ms() < end;)                                            \
        for (int step = 0; step < 200000; step++)                                                  \
    sink = sink * 0.5 + step

#ifdef PLUGIN
extern "C" void in_plugin() { BURN(100); }
#else

namespace mesh {
inline __attribute__((always_inline)) void merged(int ms) { BURN(ms); }
APART void heavy(int ms) { merged(ms); }
APART void light(int ms) { BURN(ms); }
} // namespace mesh

extern "C" {
APART void in_thread() { BURN(100); }
APART void in_fork() { BURN(100); }
APART void in_exec() { BURN(100); }
APART void in_handler(int) { BURN(60); }

APART void in_realigned(int count) {
    alignas(64) volatile char aligned[64];
    volatile char *variable = static_cast<char *>(alloca(count));
    aligned[0] = variable[0] = 1;
    mesh::light(60);
    sink = aligned[0] + variable[0];
}

APART void recurse(int depth) {
    depth > 0 ? recurse(depth - 1) : mesh::light(60);
    sink = depth;
}

APART void nap() {
    volatile char variables[200] = {};
    sink = usleep(300000) + variables[0];
}
}

static int family(char **words) {
    std::thread thread([] {
        pthread_setname_np(pthread_self(), "helper");
        in_thread();
    });
    thread.join();
    if (fork() == 0) {
        in_fork();
        _exit(0);
    }
    wait(nullptr);
    if (fork() == 0) {
        execl(words[0], words[0], "exec", nullptr);
    }
    wait(nullptr);
#ifndef STATIC
    void *plugin = dlopen(words[2], RTLD_NOW);
    reinterpret_cast<void (*)()>(dlsym(plugin, "in_plugin"))();
    dlclose(plugin);
#endif
    return 0;
}

static volatile sig_atomic_t own_ticks, own_signals;

// Prints what a sampler that sent signals, or stopped threads carelessly, would change.
static int sensitive() {
    int handlers = 0, interruptions = 0, errno_changes = 0, sent = 0, poller = epoll_create1(0);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {};
        sigaction(number, nullptr, &action);
        handlers += action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    }
    signal(SIGUSR1, [](int) { own_signals = own_signals + 1; });
    for (double end = cpu_ms() + 150; cpu_ms() < end; sent++) {
        epoll_event event;
        interruptions += sent % 64 == 0 && epoll_wait(poller, &event, 1, 1) != 0;
        raise(SIGUSR1);
    }
    interruptions += usleep(50000) != 0;
    signal(SIGPROF, [](int) { own_ticks = own_ticks + 1; });
    itimerval once = {{0, 0}, {0, 10000}};
    setitimer(ITIMER_PROF, &once, nullptr);
    errno = EDOM;
    // The kernel charges this timer by clock ticks, which a busy machine may give to others.
    for (int round = 0; round < 50 && !own_ticks; round++) {
        mesh::light(100);
    }
    errno_changes += errno != EDOM;
    printf("handlers %d interruptions %d errno %d signals lost %d ticks %d\n", handlers,
           interruptions, errno_changes, sent - own_signals, own_ticks);
    return 7;
}

// Runs a command as a container would that forbids perf events.
static int without_perf(char **command) {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog filter = {4, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    return execv(command[0], command);
}

int main(int count, char **words) {
    std::string task = words[1];
    if (task == "split") {
        for (int round = 0; round < 2; round++) {
            mesh::heavy(210);
            mesh::light(70);
        }
    } else if (task == "awkward") {
        signal(SIGUSR1, in_handler);
        raise(SIGUSR1);
        in_realigned(count * 100);
    } else if (task == "deep") {
        recurse(100);
    } else if (task == "nap") {
        nap();
        mesh::light(100);
    } else if (task == "memory") {
        volatile char *block = static_cast<char *>(malloc(64 << 20));
        for (int offset = 0; offset < 64 << 20; offset += 4096) {
            block[offset] = 1;
        }
        mesh::light(250);
    } else if (task == "killed") {
        mesh::light(200);
        puts("done");
        fflush(stdout);
        getchar();
        raise(SIGKILL);
    } else if (task == "exec") {
        in_exec();
    } else if (task == "family") {
        return family(words);
    } else if (task == "sensitive") {
        return sensitive();
    } else if (task == "without-perf") {
        return without_perf(words + 2);
    }
    return 0;
}
#endif
