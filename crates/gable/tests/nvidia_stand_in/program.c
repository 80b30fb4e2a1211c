// A CUDA program for the stand-in. Each argument is one step: a number launches that row of the
// table, and `!` begins a command to run as a child.

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuInit(unsigned flags);
int cuCtxSynchronize(void);
size_t standInKernels(void);
int standInLaunch(size_t row, bool valid);
int standInCapture(bool begin);
int standInLaunchGraph(void);
int standInReset(void);

int main(int argc, char **argv) {
    cuInit(0);
    for (int i = 1; i < argc; ++i) {
        const char *step = argv[i];
        if (!strcmp(step, "all"))
            for (size_t row = 0; row < standInKernels(); ++row)
                standInLaunch(row, true);
        else if (!strcmp(step, "invalid"))
            standInLaunch(0, false);
        else if (!strcmp(step, "wait"))
            cuCtxSynchronize();
        else if (!strcmp(step, "capture") || !strcmp(step, "end-capture"))
            standInCapture(!strcmp(step, "capture"));
        else if (!strcmp(step, "graph"))
            standInLaunchGraph();
        else if (!strcmp(step, "reset"))
            standInReset();
        else if (step[0] == '!' && system(step + 1))
            return 1;
        else if (!strcmp(step, "_exit"))
            _exit(0);
        else if (step[0] != '!')
            standInLaunch(atoi(step), true);
    }
}
