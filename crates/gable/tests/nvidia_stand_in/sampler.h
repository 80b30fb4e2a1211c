// What the stand-in's driver and its samplers have in common.

#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <string>

template <typename T> T &at(void *structure, size_t offset) {
    return *reinterpret_cast<T *>(static_cast<char *>(structure) + offset);
}

inline bool fault(const char *name) {
    const char *chosen = std::getenv("STAND_IN_FAULT");
    return chosen && !std::strcmp(chosen, name);
}

inline uint64_t boot_time() {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * uint64_t{1000000000} + time.tv_nsec;
}

inline bool has_sampler() { return std::getenv("STAND_IN_SAMPLER"); }

bool can_sample(const std::string &counter);
// Runs a kernel as soon as it can from `earliest` on, and gives when that is.
uint64_t run_sampled(uint64_t earliest, uint64_t ns, const std::map<std::string, double> &counters);
void evaluate_sample(char *data, size_t sample, const char **names, size_t count, double *values);

// Those of pc_sampler.cpp, which are null in a build without it.
using Callback = void (*)(void *, uint32_t, uint32_t, const void *);
[[gnu::weak]] void load_module(Callback callback);
[[gnu::weak]] void sample_code(const char *kernel, bool timed);
[[gnu::weak]] bool blocks_timing();
