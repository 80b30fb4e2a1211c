// A fixed amount of work, three quarters of it under `large_part` and one under `small_part`. It
// passes through templates, inlined code and the C and maths libraries. Prints its own time.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

static std::mt19937 generator;
static double checksum;

__attribute__((noinline)) static void unit_of_work() {
    std::vector<double> values(5000);
    for (double &value : values) {
        value = std::sin(std::log(1.0 + generator()));
    }
    std::sort(values.begin(), values.end());
    char text[32];
    for (std::size_t index = 0; index < values.size(); index += 10) {
        checksum += std::snprintf(text, sizeof text, "%g", values[index]);
    }
}

extern "C" __attribute__((noinline)) void large_part() {
    for (int unit = 0; unit < 30; unit++) {
        unit_of_work();
    }
}

extern "C" __attribute__((noinline)) void small_part() {
    for (int unit = 0; unit < 10; unit++) {
        unit_of_work();
    }
}

int main(int count, char **words) {
    auto start = std::chrono::steady_clock::now();
    for (int round = count > 1 ? std::atoi(words[1]) : 200; round > 0; round--) {
        large_part();
        small_part();
    }
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("%f %.0f\n", elapsed.count(), checksum);
}
