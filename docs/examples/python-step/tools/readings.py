import csv


def celsius(lines):
    """The temperatures in the lines of a CSV file.

    >>> celsius(["hour,celsius", "6,11.5"])
    [11.5]
    """
    return [float(row["celsius"]) for row in csv.DictReader(lines)]
