// The stand-in's sampler of program counters, which only some builds have. STAND_IN_MODULE names
// the cubin that the program loads. As was seen on a GPU:
// - from its start until it is disabled, nobody else can have the counters;
// - its own checksum of a module is shared by others, of which the program loads one;
// - while it is enabled, the timing of kernels cannot be turned on;
// - if a diverging kernel is timed, the samples at its first instruction belong to no kernel.

#include "sampler.h"

#include <fcntl.h>
#include <fstream>
#include <iterator>
#include <sys/file.h>
#include <tuple>
#include <unistd.h>

namespace {

const char *const kReasons[] = {"smsp__pcsamp_warps_issue_stalled_wait",
                                "smsp__pcsamp_warps_issue_stalled_not_selected"};
enum Reason : uint32_t { Wait, NotSelected };
constexpr uint64_t kInLoop = 0x400;
constexpr size_t kDataSize = 64;

struct Sampler {
    int lock = open(std::getenv("STAND_IN_REPLAY"), O_RDONLY | O_CLOEXEC);
    bool running = false;
    std::map<std::tuple<const char *, uint64_t, Reason>, uint32_t> samples;
    uint64_t unplaced = 0;
};

Sampler *sampler;

using Checksum = void (*)(const void *cubin, size_t size, uint64_t *result);
Checksum checksum = [](const void *, size_t size, uint64_t *result) { *result = size; };
uint64_t sampled_module;

} // namespace

bool blocks_timing() { return sampler; }

void sample_code(const char *kernel, bool timed) {
    if (!sampler || !sampler->running)
        return;
    sampler->samples[{kernel, kInLoop, Wait}] += 1000;
    if (!std::strstr(kernel, "divergence"))
        return;
    sampler->samples[{kernel, kInLoop, NotSelected}] += 500;
    if (timed)
        sampler->unplaced += 1500;
    else
        sampler->samples[{kernel, 0, NotSelected}] += 1500;
}

void load_module(Callback callback) {
    std::ifstream file(std::getenv("STAND_IN_MODULE"));
    const auto &cubin = *new std::string(std::istreambuf_iterator<char>(file), {});
    const auto &other = *new std::string(cubin.size(), '\0');
    checksum(cubin.data(), cubin.size(), &sampled_module);
    uint64_t id = 0;
    for (const std::string *bytes : {&other, &cubin, &other}) {
        const uint64_t module[] = {++id, bytes->size(), reinterpret_cast<uint64_t>(bytes->data())};
        const void *resource[] = {nullptr, nullptr, module};
        callback(nullptr, 3, 6, resource);
    }
}

extern "C" {

int cuptiGetCubinCrc(void *p) { return at<uint64_t>(p, 24) = at<size_t>(p, 8), 0; }
int cuptiRegisterComputeCrcCallback(Checksum given) { return checksum = given, 0; }

int cuptiPCSamplingEnable(void *) { return sampler = new Sampler, 0; }
int cuptiPCSamplingDisable(void *) {
    return close(sampler->lock), delete sampler, sampler = nullptr, 0;
}
int cuptiPCSamplingSetConfigurationAttribute(void *) { return 0; }
int cuptiPCSamplingStart(void *) {
    return (sampler->running = !flock(sampler->lock, LOCK_EX | LOCK_NB)) ? 0 : 26;
}
int cuptiPCSamplingStop(void *) { return sampler->running = false, 0; }

int cuptiPCSamplingGetNumStallReasons(void *p) { return *at<size_t *>(p, 24) = 2, 0; }
int cuptiPCSamplingGetStallReasons(void *p) {
    for (uint32_t reason : {Wait, NotSelected}) {
        at<uint32_t *>(p, 32)[reason] = reason;
        std::strcpy(at<char **>(p, 40)[reason], kReasons[reason]);
    }
    return 0;
}

int cuptiPCSamplingGetData(void *p) {
    void *header = at<void *>(p, 24);
    char *data = at<char *>(header, 56);
    for (const auto &[place, count] : sampler->samples) {
        const auto [kernel, offset, reason] = place;
        at<uint64_t>(data, 8) = sampled_module;
        at<uint64_t>(data, 16) = offset;
        at<const char *>(data, 32) = kernel;
        at<size_t>(data, 40) = 1;
        at<uint32_t *>(data, 48)[0] = reason;
        at<uint32_t *>(data, 48)[1] = count;
        data += kDataSize;
    }
    at<size_t>(header, 32) = sampler->samples.size();
    at<uint64_t>(header, 64) = sampler->unplaced;
    sampler->samples.clear();
    return sampler->unplaced = 0, 0;
}

} // extern "C"
