// Functions of one byte, called wherever SIGTRAP would be blocked or the program's own.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION(name, body)                                                                       \
    ".globl " #name "\n.type " #name ", @function\n" #name ":\n.cfi_startproc\n" body              \
    "\n.cfi_endproc\n.size " #name ", . - " #name "\n"

__asm__(".text\n" FUNCTION(one_byte, "ret") FUNCTION(marked, "endbr64; ret")
            FUNCTION(neighbour, "movl $7, %eax; ret"));

void one_byte(void);
void marked(void);
int neighbour(void);

static void (*volatile const small[])(void) = {one_byte, marked};
static volatile sig_atomic_t handled;

static void call_both(void) {
    small[0]();
    small[1]();
}

static void on_signal(int number) {
    handled += number;
    call_both();
}

static void *blocking_thread(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int round = 0; round < 100; round++)
        call_both();
    return unused;
}

static void in_a_handler_that_blocks_everything(void) {
    struct sigaction action = {.sa_handler = on_signal};
    sigset_t before;
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    sigprocmask(SIG_BLOCK, &action.sa_mask, &before);
    raise(SIGUSR1);
    sigdelset(&action.sa_mask, SIGUSR1);
    sigsuspend(&action.sa_mask);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void with_a_handler_of_its_own(void) {
    struct sigaction found;
    printf("was default: %d\n", signal(SIGTRAP, on_signal) == SIG_DFL);
    sigaction(SIGTRAP, NULL, &found);
    printf("is its own: %d\n", found.sa_handler == on_signal);
    raise(SIGTRAP);
    __asm__ volatile("int3");
    call_both();
    signal(SIGTRAP, SIG_IGN);
    raise(SIGTRAP);
    signal(SIGTRAP, SIG_DFL);
}

static int signal_that_ends_a_child(void) {
    int status;
    if (fork() == 0) {
        __asm__ volatile("int3");
        _exit(0);
    }
    wait(&status);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

int main(void) {
    pthread_t thread;
    one_byte();
    pthread_create(&thread, NULL, blocking_thread, NULL);
    pthread_join(thread, NULL);
    in_a_handler_that_blocks_everything();
    with_a_handler_of_its_own();
    printf("%d %d %d\n", (int)handled, neighbour(), signal_that_ends_a_child());
}
