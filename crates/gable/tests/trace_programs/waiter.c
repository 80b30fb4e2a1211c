/* Echoes its input, and checks that waiting for it has changed nothing. With an argument it spins.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fenv.h>
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char room[1 << 16];
    stack_t stack = {.ss_sp = room, .ss_size = sizeof room};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    assert(argv && dlopen("./libcuda.so.0", RTLD_NOW));
    assert(!sigaltstack(&stack, NULL) && !sigprocmask(SIG_SETMASK, &blocked, NULL));
    fesetround(FE_UPWARD);
    char byte = '\n';
    ssize_t length;
    do {
        assert(write(1, &byte, 1) == 1);
        for (volatile int spins = argc > 1; spins;)
            ;
        length = read(0, &byte, 1);
        assert(!sigaltstack(NULL, &stack) && stack.ss_sp == room && !stack.ss_flags);
        assert(!sigprocmask(SIG_SETMASK, NULL, &blocked));
        assert(sigismember(&blocked, SIGUSR1) && !sigismember(&blocked, SIGUSR2));
        volatile double tiny = 1e-30;
        assert(fegetround() == FE_UPWARD && 1 + tiny > 1);
    } while (length == 1);
    return length;
}
