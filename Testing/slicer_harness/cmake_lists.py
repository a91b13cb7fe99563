"""Run this to rewrite the CMake lists of the files that the extension ships."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LISTS = {
    "LIBRARY_SCRIPTS": (CHECKOUT, "CovidScreenLib/**/*.py"),
    "LIBRARY_RESOURCES": (CHECKOUT, "Resources/**/[!.]*"),
    "MODULE_SCRIPTS": (CHECKOUT / "CovidScreen", "*.py"),
    "MODULE_RESOURCES": (CHECKOUT / "CovidScreen", "Resources/**/[!.]*"),
}


def _list_in_cmake(name):
    return re.compile(rf"(?<=set\({name}\n)[^)]*")


def listed(name):
    return _list_in_cmake(name).search((LISTS[name][0] / "CMakeLists.txt").read_text())[0].split()


def on_disk(name):
    folder, pattern = LISTS[name]
    return sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern) if path.is_file())


def main():
    for name, (folder, _) in LISTS.items():
        path, lines = folder / "CMakeLists.txt", "".join(f"  {file}\n" for file in on_disk(name))
        path.write_text(_list_in_cmake(name).sub(f"{lines}  ", path.read_text()))


if __name__ == "__main__":
    main()
