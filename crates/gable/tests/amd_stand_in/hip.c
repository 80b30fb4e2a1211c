// Stands in for HIP and its run-time compiler. Every kernel takes 2 ms, and under the stand-in for
// rocprofv3 its launch is listed.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Arguments are the caller's to remove, so these need not declare theirs.
#define SUCCEEDS(name)                                                                             \
    int name(void) { return 0; }

SUCCEEDS(hiprtcCreateProgram)
SUCCEEDS(hiprtcGetCodeSize)
SUCCEEDS(hiprtcGetCode)
SUCCEEDS(hipInit)
SUCCEEDS(hipRuntimeGetVersion)
SUCCEEDS(hipDeviceGetUuid)
SUCCEEDS(hipMalloc)
SUCCEEDS(hipFree)
SUCCEEDS(hipModuleLoadData)
SUCCEEDS(hipModuleUnload)
SUCCEEDS(hipEventCreateWithFlags)
SUCCEEDS(hipEventRecord)
SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipEventDestroy)

// Compiling fails if STAND_IN_COMPILER_LOG is set, and dies if that is empty.
int hiprtcCompileProgram(void) {
    const char *log = getenv("STAND_IN_COMPILER_LOG");
    if (log && !*log)
        raise(SIGKILL);
    return log ? 6 : 0;
}

int hiprtcGetProgramLogSize(void *program, size_t *size) {
    (void)program;
    *size = strlen(getenv("STAND_IN_COMPILER_LOG"));
    return 0;
}

int hiprtcGetProgramLog(void *program, char *log) {
    (void)program;
    strcpy(log, getenv("STAND_IN_COMPILER_LOG"));
    return 0;
}

int hipDeviceGetPCIBusId(char *text, int size, int device) {
    return snprintf(text, size, "0000:%02x:00.0", device) < 0;
}

int hipSetDevice(int device) {
    FILE *used = fopen("hip-devices", "a");
    fprintf(used, "%d\n", device);
    return fclose(used);
}

int hipMemGetInfo(size_t *free, size_t *total) {
    *free = *total = (size_t)64 << 30;
    return 0;
}

int hipEventElapsedTime(float *milliseconds) {
    *milliseconds = 2;
    return 0;
}

int hipModuleGetFunction(const char **kernel, void *module, const char *name) {
    (void)module;
    *kernel = name;
    return 0;
}

int hipModuleLaunchKernel(const char *kernel, unsigned x, unsigned y, unsigned z, unsigned items) {
    if (!getenv("STAND_IN_LOG"))
        return 0;
    FILE *log = fopen(getenv("STAND_IN_LOG"), "a");
    fprintf(log, "%d kernel 2000 %u 0 0 0 %s\n", getpid(), x * y * z * items, kernel);
    return fclose(log);
}
