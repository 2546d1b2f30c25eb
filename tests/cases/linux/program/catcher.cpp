#include <dlfcn.h>
#include <iostream>
#include <thread>

extern "C" void raise_error();
inline int &instances() { static int count; return count; }

static void expect_error(void (*raise)()) {
    try {
        raise();
    } catch (const std::runtime_error &error) {
        if (instances() > 0 && std::string(error.what()) == "thrown") return;
    }
    std::terminate();
}

int main(int count, char **arguments) {
    std::thread(expect_error, raise_error).join();
    if (count > 1) expect_error(reinterpret_cast<void (*)()>(dlsym(dlopen(arguments[1], RTLD_LAZY), "raise_error")));
    std::cout << (instances() == count ? "done" : "two copies") << std::endl;
}
