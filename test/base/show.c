/* Prints each complaint about its environment, then the settings that result. */
#include <unistd.h>

#include "base/settings.h"
#include "support/expect.h"

static void complain(const char *line)
{
    printf("complaint: %s\n", line);
}

int main(void)
{
    struct settings settings;
    settings_parse(environ, complain, &settings);
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        const char *field = (const char *)&settings + setting->offset;
        if (setting->type == SETTING_CHOICE)
            printf("%s %d\n", setting->name, *(const int *)field);
        else if (setting->type == SETTING_SIZE)
            printf("%s %zu\n", setting->name, *(const size_t *)field);
        else
            printf("%s %d%s\n", setting->name, settings.report.kind,
                   settings.report.kind == REPORT_TO_FILE ? settings.report.path : "");
    }
    return 0;
}
