// Each construct of Kokkos, a known number of times. `unbalanced` and `crash`
// as the argument go wrong in those ways.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <string>

using View = Kokkos::View<double *>;
constexpr int size = 1000;

// Long enough for the sampler to find.
extern "C" __attribute__((noinline)) void keep_busy() {
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 1000000; i = i + 1) {
        }
}

static double step(View x) {
    double sum = 0;
    Kokkos::Profiling::pushRegion("step");
    for (int pass = 0; pass < 3; pass++)
        Kokkos::parallel_for("add", size, KOKKOS_LAMBDA(int i) { x(i) += 1; });
    Kokkos::parallel_reduce("sum", size, KOKKOS_LAMBDA(int i, double &part) { part += x(i); }, sum);
    Kokkos::Profiling::popRegion();
    return sum;
}

int main(int argc, char **argv) {
    Kokkos::ScopeGuard guard(argc, argv);
    Kokkos::Tools::declareMetadata("size", "small");
    std::string mode = argc > 1 ? argv[1] : "";
    View x(Kokkos::ViewAllocateWithoutInitializing("x"), size);
    View y(Kokkos::ViewAllocateWithoutInitializing("y"), size);
    std::fill_n(x.data(), size, 0.0);

    double sum = 0;
    for (int i = 0; i < 5; i++)
        sum = step(x);
    Kokkos::parallel_scan(
        "prefix", size, KOKKOS_LAMBDA(int i, double &part, bool last) {
            part += x(i);
            if (last)
                y(i) = part;
        });
    uint32_t section;
    Kokkos::Profiling::createProfileSection("section", &section);
    for (int i = 0; i < 2; i++) {
        Kokkos::Profiling::startSection(section);
        Kokkos::Profiling::markEvent("event");
        Kokkos::Profiling::stopSection(section);
    }
    Kokkos::Profiling::destroyProfileSection(section);
    Kokkos::deep_copy(x, y);
    std::printf("sum %g, last %g\n", sum, x(size - 1));

    if (mode == "busy")
        keep_busy();
    // A dual view makes these calls only where the device has memory of its own.
    if (mode == "dual") {
        Kokkos::Tools::modifyDualView("pair", x.data(), false);
        for (int i = 0; i < 2; i++)
            Kokkos::Tools::syncDualView("pair", x.data(), true);
    }
    if (mode == "unbalanced") {
        for (int i = 0; i < 3; i++)
            Kokkos::Profiling::popRegion();
        Kokkos::Profiling::pushRegion("outer");
        Kokkos::Profiling::pushRegion("inner");
    }
    if (mode == "crash") {
        Kokkos::Profiling::pushRegion("doomed");
        std::raise(SIGKILL);
    }
}
