// With PLUGIN, a library that is opened later. Without, the linked one that opens it.
#include <dlfcn.h>

#define KEPT extern "C" __attribute__((noinline))

#ifdef PLUGIN
static volatile int base;

KEPT void set_up() { base = 40; }
__attribute__((constructor)) static void on_load() { set_up(); }

KEPT int in_plugin(int x) {
    if (x == 2)
        throw base + x;
    return base + x;
}
#else
KEPT int guarded(int (*function)(int), int x) {
    try {
        return function(x);
    } catch (int thrown) {
        return -thrown;
    }
}

KEPT int linked(int x) {
    void *plugin = dlopen("libplugin.so", RTLD_NOW);
    int result = guarded(reinterpret_cast<int (*)(int)>(dlsym(plugin, "in_plugin")), x);
    dlclose(plugin);
    return result;
}
#endif
