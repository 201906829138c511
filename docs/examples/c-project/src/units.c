#include "units.h"
#include <string.h>

static const struct {
    const char *name;
    double metres;
} units[] = {
#include "table.h"
};

double metres_in(const char *unit) {
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strcmp(units[i].name, unit) == 0)
            return units[i].metres;
    return 0;
}
