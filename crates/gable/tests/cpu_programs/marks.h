// ROCTx, which gable's runtime provides when it is there.
extern int roctxRangePushA(const char *) __attribute__((weak));
extern int roctxRangePop(void) __attribute__((weak));

#define RANGE(name, statement)                                                                     \
    do {                                                                                           \
        if (roctxRangePushA)                                                                       \
            roctxRangePushA(name);                                                                 \
        statement;                                                                                 \
        if (roctxRangePop)                                                                         \
            roctxRangePop();                                                                       \
    } while (0)

#define KERNEL __attribute__((noinline))
