import sys
from pathlib import Path

from readings import celsius

path = Path(sys.argv[1])
values = celsius(path.read_text().splitlines())
print(f"- {path.stem}: from {min(values):g} to {max(values):g}")
