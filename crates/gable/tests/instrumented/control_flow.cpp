// Every sort of control flow that relocation must keep, each a known number of times.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <execinfo.h>
#include <pthread.h>
#include <stdexcept>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

static volatile int sink, one = 1;
static int destroyed;
static jmp_buf place;
static sigjmp_buf signal_place;
static std::atomic<long> from_threads;
static ucontext_t scheduler, fiber;

struct Guard {
    ~Guard() { __atomic_add_fetch(&destroyed, 1, __ATOMIC_RELAXED); }
};

extern "C" {
KEPT int leaf(int x) { return sink = x * 3 + 1, x * 3 + 1; }

KEPT int fibonacci(int n) {
    if (n < 2)
        return n;
    int sum = fibonacci(n - 1) + fibonacci(n - 2);
    return sink = sum, sum;
}

KEPT int is_odd(unsigned n);
KEPT int is_even(unsigned n) { return n == 0 ? one : is_odd(n - 1); }
KEPT int is_odd(unsigned n) { return n == 0 ? !one : is_even(n - 1); }

KEPT int through_pointer(int (*volatile function)(int), int x) { return function(x); }

KEPT __attribute__((cold)) int rarely(int x) { return sink = x, -x; }

KEPT int choose(int which, int x) {
    switch (which) {
    case 0:
        return x + 11;
    case 1:
        return leaf(x);
    case 2:
        x *= 7;
        [[fallthrough]];
    case 3:
        return x ^ 0x55;
    case 4:
        return rarely(x) + rarely(x + 1);
    case 5:
        return leaf(x) - 2;
    case 6:
        return x << 3;
    default:
        return 0;
    }
}

KEPT int interpret(const unsigned char *code) {
    static void *const operations[] = {&&add, &&twice, &&call, &&stop};
    int value = 1;
    goto *operations[*code++];
add:
    value += 5;
    goto *operations[*code++];
twice:
    value *= 2;
    goto *operations[*code++];
call:
    value = leaf(value);
    goto *operations[*code++];
stop:
    return value;
}

// Arguments in vector registers and on the stack, and a result on the x87 stack.
KEPT long double average(int count, ...) {
    va_list values;
    va_start(values, count);
    long double sum = 0;
    for (int i = 0; i < count; i++)
        sum += va_arg(values, double);
    va_end(values);
    return sum / count;
}

// A leaf keeps its array below the stack pointer.
KEPT int in_red_zone(int seed) {
    volatile int values[24];
    for (int i = 0; i < 23 + one; i++)
        values[i] = seed * i;
    return values[3] + values[23];
}

KEPT void thrower(int depth) {
    Guard guard;
    if (depth == 0 && one)
        throw std::out_of_range("deep");
    if (depth > 0)
        thrower(depth - 1);
}

KEPT void rethrower(int depth) {
    try {
        thrower(depth);
    } catch (int) {
        sink = 0;
    } catch (...) {
        leaf(depth);
        throw;
    }
}

// Its stack is aligned and of no fixed size, which makes its unwind rules expressions.
KEPT int aligned_frame(int size) {
    alignas(64) volatile char fixed[64];
    volatile char *grown = static_cast<char *>(__builtin_alloca(size));
    Guard guard;
    fixed[0] = grown[0] = 1;
    rethrower(size % 3);
    return fixed[0];
}

KEPT int catcher(int rounds) {
    int caught = 0;
    for (int i = 0; i < rounds; i++)
        try {
            aligned_frame(16 + i);
        } catch (const std::logic_error &error) {
            caught += std::strlen(error.what());
        }
    return leaf(caught) + 1;
}

KEPT void jumper(int depth) {
    if (depth == 0 && one)
        std::longjmp(place, 1);
    if (depth > 0)
        jumper(depth - 1);
    sink = 0;
}

KEPT int jump_back() {
    if (setjmp(place) == 0)
        jumper(3);
    return leaf(2) + 1;
}

KEPT void on_signal(int number) {
    leaf(number);
    if (number == SIGUSR2)
        siglongjmp(signal_place, 1);
    sink = 0;
}

KEPT int take_signals() {
    static char other_stack[1 << 16];
    stack_t stack = {other_stack, 0, sizeof other_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_handler = on_signal;
    sigaction(SIGUSR2, &action, nullptr);
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    if (sigsetjmp(signal_place, 1) == 0)
        raise(SIGUSR2);
    return leaf(4) + 1;
}

KEPT void *worker(void *leaves_early) {
    Guard guard;
    from_threads += fibonacci(12);
    if (leaves_early)
        pthread_exit(nullptr);
    return nullptr;
}

KEPT void in_fiber() {
    for (int i = 0; i < 3; i++) {
        leaf(i);
        swapcontext(&fiber, &scheduler);
    }
}

KEPT void run_fiber() {
    static char stack[1 << 16];
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, sizeof stack};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, in_fiber, 0);
    for (volatile int i = 0; i < 4; i = i + 1)
        swapcontext(&scheduler, &fiber);
}

KEPT int count_frames(int depth) {
    void *frames[64];
    int count = depth == 0 ? backtrace(frames, 64) : count_frames(depth - 1);
    return sink = count, count;
}

// What only assembly has: a function of three bytes with no padding, a loop at the very entry, a
// conditional tail call, a branch with no long form, and a result in the flags.
int tiny(int), count_down(int), maybe_leaf(int), is_small(int);
}

asm(R"(
    .macro function name
    .globl \name; .type \name, @function; \name: .cfi_startproc
    .endm
    .macro done name
    .cfi_endproc; .size \name, . - \name
    .endm
    .text; .p2align 4
    function tiny; mov %edi, %eax; ret; done tiny
    function count_down; 1: dec %edi; jg 1b; mov $9, %ecx; xor %eax, %eax
    2: add %ecx, %eax; loop 2b; ret; done count_down
    function maybe_leaf; test %edi, %edi; jnz leaf; mov $77, %eax; ret; done maybe_leaf
    function compare; cmp $1000, %edi; ret; done compare
    function is_small; call compare; setb %al; movzbl %al, %eax; ret; done is_small
    .p2align 4
)");

int main(int argc, char **) {
    int sum = 0;
    for (int i = 0; i < 40 * one; i++)
        sum += choose(i % 8, i) + through_pointer(leaf, i) + in_red_zone(i);
    const unsigned char code[] = {0, 1, 2, 1, 0, 2, 2, 3};
    std::printf("%d %d %d %d\n", sum, fibonacci(15 * one), is_even(101 * one), interpret(code));
    std::printf("%Lg\n", average(10 * one, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.5));
    std::printf("%d %d %d %d %d %d\n", tiny(5), count_down(1), maybe_leaf(0), maybe_leaf(1),
                is_small(3), is_small(3000));
    std::printf("caught %d\n", catcher(6 * one));
    std::printf("jumped %d\n", jump_back());
    std::printf("signals %d\n", take_signals());
    std::printf("frames %d\n", count_frames(3 * one) - count_frames(one - 1));
    pthread_t threads[4];
    for (long i = 0; i < 4; i++)
        pthread_create(&threads[i], nullptr, worker, reinterpret_cast<void *>(i % 2));
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    std::printf("threads %ld, destroyed %d\n", from_threads.load(), destroyed);
    // Callgrind cannot follow these.
    if (argc > 1) {
        run_fiber();
        std::fflush(stdout);
        if (fork() == 0)
            _exit(is_odd(7 * one));
        int status;
        wait(&status);
        std::printf("child %d\n", WEXITSTATUS(status));
    }
}
