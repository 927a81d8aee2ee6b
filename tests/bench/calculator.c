/* The program whose stacks the benchmark unwinds: a recursive-descent calculator, about 20 frames
 * deep. It runs for as many milliseconds of CPU time as its argument says. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CALLED __attribute__((noipa))

enum { NESTING = 3, TERMS = 6 };

static double sum(char **text);

static CALLED char *invent(char *out, int nesting)
{
    for (int term = 0; term < TERMS; term++) {
        if (term)
            *out++ = "+-*/"[rand() % 4];
        if (!nesting) {
            out += sprintf(out, "%.6f", 1 + rand() / (double)RAND_MAX);
            continue;
        }
        out += sprintf(out, "%c(", "sclq"[rand() % 4]);
        out = invent(out, nesting - 1);
        *out++ = ')';
    }
    return out;
}

static CALLED double bracket(char **text)
{
    ++*text;
    double value = sum(text);
    ++*text;
    return value;
}

static CALLED double factor(char **text)
{
    char name = **text;
    if (name <= '9')
        return strtod(*text, text) + 1;
    ++*text;
    double value = fabs(bracket(text));
    return 2 + (name == 's'   ? sin(value)
                : name == 'c' ? cos(value)
                : name == 'l' ? log1p(value)
                              : sqrt(value));
}

static CALLED double product(char **text)
{
    double value = factor(text);
    while (**text == '*' || **text == '/')
        value = *(*text)++ == '*' ? value * factor(text) : value / factor(text);
    return value;
}

static CALLED double sum(char **text)
{
    double value = product(text);
    while (**text == '+' || **text == '-')
        value = *(*text)++ == '+' ? value + product(text) : value - product(text);
    return value;
}

int main(int argc, char **argv)
{
    static char formula[1 << 16];
    clock_t end = (argc > 1 ? atol(argv[1]) : 1000) * (CLOCKS_PER_SEC / 1000);
    double total = 0;
    invent(formula, NESTING);
    while (clock() < end) {
        for (int i = 0; i < 20; i++)
            total += sum(&(char *){formula});
    }
    printf("%g\n", total);
}
