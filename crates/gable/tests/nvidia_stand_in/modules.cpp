// The stand-in driver's calls that load and time kernels. A launch only moves a clock on.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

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
    return contains(kernel, "HBM") || contains(kernel, "L2") ? 0.01 : 0.002;
}

} // namespace

extern "C" {

int cuDeviceGetPCIBusId(char *address, int size, int device) {
    return std::snprintf(address, size, "0000:%02x:00.0", device), 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    return *total = 80UL << 30, *free = has_fault("full-memory") ? 120 << 20 : *total, 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) { return *address = 4096, allocated = bytes, 0; }

int cuMemFree_v2(uint64_t) { return allocated = 0, 0; }

int cuModuleLoadData(std::string **module, const char *image) {
    if (has_fault("old-driver") && contains(image, "wgmma"))
        return 222;
    return *module = new std::string(image), 0;
}

int cuModuleUnload(std::string *module) { return delete module, 0; }

int cuModuleGetFunction(std::string **kernel, std::string *module, const char *name) {
    const std::string definition = ".entry " + std::string(name) + "(";
    return contains(*module, definition) ? *kernel = new std::string(name), 0 : 500;
}

int cuLaunchKernel(std::string *kernel, unsigned blocks, unsigned, unsigned, unsigned threads,
                   unsigned, unsigned, unsigned, void *, void **arguments, void **) {
    const uint64_t extent = *static_cast<uint64_t *>(arguments[1]);
    const unsigned repeats = *static_cast<unsigned *>(arguments[2]);
    if (*static_cast<uint64_t *>(arguments[0]) != 4096 || extent > allocated || !repeats)
        return 700;
    const double slowdown = has_fault("shared-gpu") && ++launches % 3 ? 3 : 1;
    now_ns += slowdown * cost_ns(*kernel) * blocks * threads * repeats;
    return 0;
}

int cuEventCreate(double **event, unsigned) { return *event = new double, 0; }
int cuEventDestroy_v2(double *event) { return delete event, 0; }
int cuEventRecord(double *event, void *) { return *event = now_ns, 0; }
int cuEventSynchronize(double *) { return 0; }
int cuEventElapsedTime(float *ms, double *start, double *end) {
    return *ms = (*end - *start) / 1e6, 0;
}

} // extern "C"
