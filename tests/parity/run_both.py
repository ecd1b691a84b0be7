"""Usage: run_both.py CSHARP_COMMAND... -- JAVA_COMMAND...

Runs the same programs from both bindings, and fails unless they report the same.

To add a program, give a public static method of the same name to a class `...Programs` in csharp/
and in java/ (Programs.java lists its classes). It starts in a new scope with the random seed 1, and
reports with Show and Refuse. SaveX(directory) writes files, and LoadX(directory) is given those of
the other language: it must report what SaveX did.
"""

import difflib
import subprocess
import sys
import tempfile
from pathlib import Path

Reports = dict[str, list[str]]


def run(command: list[str], stage: str, directory: Path) -> Reports:
    """Each program's lines. Its name comes before them, after a form feed."""
    output = subprocess.run([*command, stage, str(directory)], stdout=subprocess.PIPE, check=True,
                            encoding="utf-8", timeout=300).stdout
    parts = (part.splitlines() for part in output.split("\f")[1:])
    return {name.lower(): [comparable(line) for line in lines] for name, *lines in parts}


def comparable(line: str) -> str:
    """A binding's own message follows its language's habits of case and punctuation."""
    if line.startswith("  traced at "):
        return "  traced at some line"
    if not line.startswith(("bad argument: ", "bad state: ")):
        return line
    return line.split(" (Parameter '")[0].lower().replace("()", "").removesuffix(".")


def differences(first_name: str, first: Reports, second_name: str, second: Reports) -> list[str]:
    found = []
    for program in sorted(first.keys() | second.keys()):
        if not first.get(program) or not second.get(program):
            found.append(f"{program} has no report {first_name} or {second_name}")
        else:
            found += difflib.unified_diff(
                first[program], second[program], f"{program} {first_name}",
                f"{program} {second_name}", lineterm="", n=1)
    return found


def renamed(reports: Reports, prefix: str) -> Reports:
    return {name.removeprefix(prefix): lines for name, lines in reports.items()
            if name.startswith(prefix)}


def main(arguments: list[str]) -> None:
    split = arguments.index("--")
    commands = {"C#": arguments[:split], "Java": arguments[split + 1:]}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"C#": Path(scratch, "csharp"), "Java": Path(scratch, "java")}
        ran = {name: run(command, "run", folders[name]) for name, command in commands.items()}
        found = differences("from C#", ran["C#"], "from Java", ran["Java"])
        for writer, reader in [("C#", "Java"), ("Java", "C#")]:
            loaded = run(commands[reader], "load", folders[writer])
            if not loaded:
                found.append(f"{reader} loaded nothing")
            found += differences(f"saved by {writer}", renamed(ran[writer], "save"),
                                 f"loaded by {reader}", renamed(loaded, "load"))
    if found:
        sys.exit("\n".join(found))
    for program, lines in ran["C#"].items():
        print(program, *lines, sep="\n  ")


if __name__ == "__main__":
    main(sys.argv[1:])
