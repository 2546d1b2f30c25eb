#include <stdexcept>
#include <string>

thread_local std::string greeting = "thrown";
inline int &instances() { static int count; return count; }

extern "C" void raise_error() {
    instances()++;
    throw std::runtime_error(greeting);
}
