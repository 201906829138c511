int sign(int number);

int main(void)
{
    return sign(7) != 1;
}
