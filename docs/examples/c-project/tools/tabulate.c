/* Turns lines of "NAME METRES" into the rows of a C array. */
#include <stdio.h>

int main(void) {
    char name[16];
    double metres;
    while (scanf("%15s %lf", name, &metres) == 2)
        printf("{\"%s\", %.17g},\n", name, metres);
    return !feof(stdin);
}
