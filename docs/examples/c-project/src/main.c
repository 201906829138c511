#include "units.h"
#include "version.h"
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 4 || !metres_in(argv[2]) || !metres_in(argv[3])) {
        fputs("convert " VERSION "\nusage: convert NUMBER FROM TO\n", stderr);
        return 2;
    }
    printf("%g %s\n", atof(argv[1]) * metres_in(argv[2]) / metres_in(argv[3]), argv[3]);
    return 0;
}
