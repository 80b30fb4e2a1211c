/* Launches kernels on the stand-in, and ends as its argument says. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void kokkosp_begin_parallel_for(const char *, unsigned, unsigned long *);
void kokkosp_end_parallel_for(unsigned long);
void standInStart(void);
void standInLaunch(const char *name, bool finishes);
void standInSecondClient(void);
int cuptiSubscribe(void **subscriber, void *callback, void *data);

static void launch(const char *name, int count) {
    for (int i = 0; i < count; ++i)
        standInLaunch(name, true);
}

int main(int argc, char **argv) {
    const char *ending = argc > 1 ? argv[1] : "";
    if (!strcmp(ending, "subscribed-first") && cuptiSubscribe(NULL, NULL, NULL))
        return 1;
    standInStart();
    launch("_Z4fillPf", 2);
    roctxProfilerResume(0);
    roctxRangePush("step");
    usleep(1000);
    launch("_ZN4math5scaleIfEEvPT_", 3);
    usleep(1000);
    roctxRangePop();
    usleep(1000);
    launch("_Z4fillPf", 1);

    if (!strcmp(ending, "kokkos")) {
        unsigned long id;
        kokkosp_begin_parallel_for("axpy", 0, &id);
        usleep(1000);
        launch("_Z4fillPf", 2);
        usleep(1000);
        kokkosp_end_parallel_for(id);
        usleep(1000);
        launch("_Z4fillPf", 1);
    } else if (!strcmp(ending, "_exit"))
        _exit(0);
    else if (!strcmp(ending, "kill"))
        sleep(1), raise(SIGKILL);
    else if (!strcmp(ending, "fork") && fork())
        wait(NULL);
    else if (!strcmp(ending, "exec"))
        sleep(1), execl(argv[0], argv[0], NULL);
    else if (!strcmp(ending, "unfinished"))
        standInLaunch("_Z4fillPf", false);
    else if (!strcmp(ending, "second-client"))
        standInSecondClient();
    else if (!strcmp(ending, "subscribe"))
        return cuptiSubscribe(NULL, NULL, NULL);
}
