#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int side = argc > 1 ? atoi(argv[1]) : 0;
    printf("%d\n", side * side);
    return 0;
}
