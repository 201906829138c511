#include <stdio.h>
#include <tally.h>

int main(int argc, char **argv) {
    printf("%d\n", argc > 1 ? tally_words(argv[1]) : 0);
    return 0;
}
