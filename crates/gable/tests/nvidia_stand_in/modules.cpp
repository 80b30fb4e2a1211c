// Stands in for the calls that load and time kernels: the CUDA driver's or, with -DHIP, those of
// HIP and hipRTC. A launch only moves a clock on. STAND_IN_FAULT names a way to misbehave, and
// STAND_IN_LOG a file that gets a line for each launch.

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#ifdef HIP
#define NAMED(cuda, hip) hip
#else
#define NAMED(cuda, hip) cuda
#endif

namespace {

double now_ns;
size_t allocated;
int launches;

bool has_fault(const char *name) {
    const char *chosen = std::getenv("STAND_IN_FAULT");
    return chosen && !std::strcmp(chosen, name);
}

bool contains(const std::string &text, const std::string &part) {
    return text.find(part) != std::string::npos;
}

// Nanoseconds that the device takes for one repeat of one thread.
double cost_ns(const std::string &kernel) {
    return contains(kernel, "HBM") ? 0.02 : contains(kernel, "L2") ? 0.01 : 0.002;
}

} // namespace

extern "C" {

int NAMED(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)(char *address, int size, int device) {
    return std::snprintf(address, size, "0000:%02x:00.0", device), 0;
}

int NAMED(cuMemGetInfo_v2, hipMemGetInfo)(size_t *free, size_t *total) {
    return *total = 80UL << 30, *free = has_fault("full-memory") ? 120 << 20 : *total, 0;
}

int NAMED(cuMemAlloc_v2, hipMalloc)(uint64_t *address, size_t bytes) {
    return *address = 4096, allocated = bytes, 0;
}

int NAMED(cuMemFree_v2, hipFree)(uint64_t) { return allocated = 0, 0; }

int NAMED(cuModuleLoadData, hipModuleLoadData)(std::string **module, const char *image) {
    if (has_fault("old-driver") && contains(image, "wgmma"))
        return 222;
    return *module = new std::string(image), 0;
}

int NAMED(cuModuleUnload, hipModuleUnload)(std::string *module) { return delete module, 0; }

int NAMED(cuModuleGetFunction, hipModuleGetFunction)(std::string **kernel, std::string *module,
                                                     const char *name) {
    const std::string definition = NAMED(".entry " + std::string(name) + "(", //
                                         "KERNEL(" + std::string(name) + ",");
    return contains(*module, definition) ? *kernel = new std::string(name), 0 : 500;
}

int NAMED(cuLaunchKernel, hipModuleLaunchKernel)(std::string *kernel, unsigned blocks, unsigned,
                                                 unsigned, unsigned threads, unsigned, unsigned,
                                                 unsigned, void *, void **arguments, void **) {
    const uint64_t extent = *static_cast<uint64_t *>(arguments[1]);
    const unsigned repeats = *static_cast<unsigned *>(arguments[2]);
    if (*static_cast<uint64_t *>(arguments[0]) != 4096 || extent > allocated || !repeats)
        return 700;
    const double slowdown = has_fault("shared-gpu") && ++launches % 3 ? 3 : 1;
    now_ns += slowdown * cost_ns(*kernel) * blocks * threads * repeats;
    if (const char *log = std::getenv("STAND_IN_LOG"))
        std::ofstream(log, std::ios::app) << *kernel << ' ' << uint64_t(blocks) * threads << '\n';
    return 0;
}

int NAMED(cuEventCreate, hipEventCreateWithFlags)(double **event, unsigned) {
    return *event = new double, 0;
}
int NAMED(cuEventDestroy_v2, hipEventDestroy)(double *event) { return delete event, 0; }
int NAMED(cuEventRecord, hipEventRecord)(double *event, void *) { return *event = now_ns, 0; }
int NAMED(cuEventSynchronize, hipEventSynchronize)(double *) { return 0; }
int NAMED(cuEventElapsedTime, hipEventElapsedTime)(float *ms, double *start, double *end) {
    return *ms = (*end - *start) / 1e6, 0;
}

#ifdef HIP

int hipInit(unsigned) { return has_fault("no-device") ? 100 : 0; }
int hipSetDevice(int) { return 0; }
int hipRuntimeGetVersion(int *version) { return *version = 60342134, 0; }
int hipDeviceGetUuid(char *uuid, int) { return std::memset(uuid, 7, 16), 0; }
int hipDrvGetErrorName(int code, const char **name) {
    return *name = code == 100 ? "hipErrorNoDevice" : "hipErrorUnknown", 0;
}

// A program's code is its source.

int hiprtcCreateProgram(std::string **program, const char *source) {
    return *program = new std::string(source), 0;
}

int hiprtcCompileProgram(std::string *program) {
    if (has_fault("compiler-crash"))
        std::raise(SIGKILL);
    if (!has_fault("compiler-error"))
        return 0;
    return *program = "In kernels.hip:\nkernels.hip:9: error: unknown builtin\n", 6;
}

int hiprtcGetCodeSize(std::string *program, size_t *size) { return *size = program->size(), 0; }
int hiprtcGetCode(std::string *program, char *code) { return program->copy(code, -1), 0; }
int hiprtcGetProgramLogSize(std::string *log, size_t *size) { return hiprtcGetCodeSize(log, size); }
int hiprtcGetProgramLog(std::string *log, char *text) { return hiprtcGetCode(log, text); }

#endif

} // extern "C"
