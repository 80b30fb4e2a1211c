// The stand-in's periodic sampler and NVML. STAND_IN_SAMPLER names a file in which the program's
// processes note each kernel. As was seen on a GPU:
// - it and the range profiler exclude each other, from its configuration until it is disabled;
// - it keeps the interval of its first configuration;
// - the first sample of a window reaches back to the last window;
// - samples that have no room in the image are dropped, and after an overflow it does not start.

#include "sampler.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <vector>

namespace {

const std::string kShare = ".avg.pct_of_peak_sustained_elapsed";

// Each counter of the sampler, and that of the table which it follows.
const std::pair<std::string, std::string> kCounters[] = {
    {"sm__cycles_active.max.pct_of_peak_sustained_elapsed", ""},
    {"dram__bytes_read.sum", "dram__bytes_read.sum"},
    {"dram__bytes_write.sum", "dram__bytes_write.sum"},
    {"lts__t_sectors_srcunit_tex.sum", "lts__t_sectors_srcunit_tex.sum"},
    {"sm__inst_executed_realtime" + kShare, "smsp__issue_active" + kShare},
    {"sm__inst_executed_pipe_alu_realtime" + kShare, "sm__pipe_alu_cycles_active" + kShare},
    {"sm__inst_executed_pipe_fma_realtime" + kShare, "sm__pipe_fma_cycles_active" + kShare},
    {"sm__inst_executed_pipe_fmaheavy_realtime" + kShare,
     "sm__pipe_fmaheavy_cycles_active" + kShare},
    {"sm__inst_executed_pipe_xu_realtime" + kShare, "sm__inst_executed_pipe_xu" + kShare},
    {"sm__pipe_fp64_cycles_active" + kShare, "sm__pipe_fp64_cycles_active" + kShare},
};
constexpr size_t kCount = std::size(kCounters);

// A kernel with its rates, or a sample with its amounts.
struct Stretch {
    uint64_t start, end;
    double values[kCount];
};

struct Sampler {
    int lock = open(std::getenv("STAND_IN_REPLAY"), O_RDONLY | O_CLOEXEC);
    uint64_t interval = 0, last_stop = 0, start = 0, stop = 0;
    size_t capacity = 0;
    bool overflowed = false;
};

Sampler &sampler_of(void *parameters) { return *at<Sampler *>(parameters, 16); }

bool is_share(size_t counter) { return kCounters[counter].first.find(".pct") != std::string::npos; }

size_t place_of(const std::string &name) {
    const auto is_it = [&](const auto &counter) { return counter.first == name; };
    return std::find_if(kCounters, kCounters + kCount, is_it) - kCounters;
}

// An image is a count, and then the samples.
Stretch &sample_in(char *data, size_t index) { return (&at<Stretch>(data, 8))[index]; }

void keep_later(std::vector<Stretch> &kernels, uint64_t time) {
    const auto is_over = [&](const Stretch &kernel) { return kernel.end <= time; };
    kernels.erase(std::remove_if(kernels.begin(), kernels.end(), is_over), kernels.end());
}

// gable rests for longer than a window took, so a slow stand-in would leave it few windows.
std::vector<Stretch> kernels_since(uint64_t time) {
    const int file = open(std::getenv("STAND_IN_SAMPLER"), O_RDONLY);
    if (file < 0)
        return {};
    flock(file, LOCK_SH);
    std::vector<Stretch> kernels(lseek(file, 0, SEEK_END) / sizeof(Stretch));
    flock(file, LOCK_UN);
    if (pread(file, kernels.data(), kernels.size() * sizeof(Stretch), 0) < 0)
        std::abort();
    close(file);
    keep_later(kernels, time);
    return kernels;
}

} // namespace

bool can_sample(const std::string &counter) { return has_sampler() && place_of(counter) < kCount; }

uint64_t run_sampled(uint64_t earliest, uint64_t ns,
                     const std::map<std::string, double> &counters) {
    // A window must not be decoded between a kernel's start and its note, or it would lack the
    // kernel.
    const int file = open(std::getenv("STAND_IN_SAMPLER"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    flock(file, LOCK_EX);
    const uint64_t start = std::max(boot_time(), earliest);
    Stretch kernel{start, start + ns, {100}};
    for (size_t i = 1; i < kCount; ++i)
        kernel.values[i] = counters.at(kCounters[i].second) / (is_share(i) ? 1 : ns);
    if (write(file, &kernel, sizeof kernel) != sizeof kernel)
        std::abort();
    close(file);
    return start;
}

void evaluate_sample(char *data, size_t index, const char **names, size_t count, double *values) {
    const Stretch &sample = sample_in(data, index);
    for (size_t i = 0; i < count; ++i) {
        const size_t place = place_of(names[i]);
        values[i] = sample.values[place] / (is_share(place) ? sample.end - sample.start : 1);
    }
}

extern "C" {

int cuptiPmSamplingEnable(void *p) {
    return fault("no-permission") ? 35 : (at<Sampler *>(p, 24) = new Sampler, 0);
}
int cuptiPmSamplingDisable(void *p) { return close(sampler_of(p).lock), delete &sampler_of(p), 0; }

int cuptiPmSamplingSetConfig(void *p) {
    if (!sampler_of(p).interval)
        sampler_of(p).interval = at<uint64_t>(p, 48);
    return flock(sampler_of(p).lock, LOCK_EX | LOCK_NB) ? 26 : 0;
}

int cuptiPmSamplingStart(void *p) {
    Sampler &sampler = sampler_of(p);
    sampler.last_stop = sampler.stop;
    return sampler.start = boot_time(), sampler.overflowed ? 999 : 0;
}

int cuptiPmSamplingStop(void *p) { return sampler_of(p).stop = boot_time(), 0; }

int cuptiPmSamplingGetCounterDataSize(void *p) {
    sampler_of(p).capacity = at<uint32_t>(p, 40);
    return at<size_t>(p, 48) = 8 + sizeof(Stretch) * sampler_of(p).capacity, 0;
}

int cuptiPmSamplingCounterDataImageInitialize(void *p) { return *at<size_t *>(p, 32) = 0, 0; }

int cuptiPmSamplingDecodeData(void *p) {
    Sampler &sampler = sampler_of(p);
    if (fault("full-buffer"))
        return at<uint8_t>(p, 44) = sampler.overflowed = true, 8;
    std::vector<Stretch> kernels = kernels_since(sampler.last_stop);
    char *data = at<char *>(p, 24);
    const size_t count =
        std::min(sampler.capacity, (sampler.stop - sampler.start) / sampler.interval);
    for (size_t index = 0; index < count; ++index) {
        const uint64_t end = sampler.start + (index + 1) * sampler.interval;
        Stretch &sample =
            sample_in(data, index) = {index ? end - sampler.interval : sampler.last_stop, end, {}};
        if (index == 1)
            keep_later(kernels, sample.start);
        for (const Stretch &kernel : kernels)
            if (kernel.start < sample.end && sample.start < kernel.end)
                for (size_t i = 0; i < kCount; ++i)
                    sample.values[i] += kernel.values[i] * (std::min(kernel.end, sample.end) -
                                                            std::max(kernel.start, sample.start));
    }
    return at<size_t>(data, 0) = count, 0;
}

int cuptiPmSamplingGetCounterDataInfo(void *p) {
    return at<size_t>(p, 48) = *at<size_t *>(p, 16), 0;
}

int cuptiPmSamplingCounterDataGetSampleInfo(void *p) {
    const Stretch &sample = sample_in(at<char *>(p, 24), at<size_t>(p, 40));
    return at<uint64_t>(p, 48) = sample.start, at<uint64_t>(p, 56) = sample.end, 0;
}

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, void **) {
    return std::strcmp(uuid, "GPU-07070707-0707-0707-0707-070707070707") ? 6 : 0;
}
int nvmlDeviceGetPowerUsage(void *, unsigned *milliwatts) { return *milliwatts = 312500, 0; }
int nvmlDeviceGetTemperature(void *, int, unsigned *) { return 3; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *, uint64_t *reasons) { return *reasons = 4, 0; }

} // extern "C"
