/* A plugin reports through a variadic function, which only C can define on every host. */

#include <stdarg.h>
#include <stdio.h>

int tsugi_report_for_plugin(int level, const char *text);

int tsugi_plugin_message(int level, const char *format, ...) {
    char text[1 << 14] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text - 1, format, arguments);
    va_end(arguments);
    return tsugi_report_for_plugin(level, text);
}
