"""The check on the order of the floors passes a sound tree, and fails for each kind of breach."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

SOUND = {
    "platform/system.cc": "#include <unistd.h>\n",
    "core/tensor.h": "#include <vector>\n#include <fmt/core.h>\nclass Tensor {};\n",
    "graph/function.h": '#include "core/tensor.h"\nclass Tensor;\n',
    "compiler/compile.h": '#include "graph/function.h"\nclass Pass final : Base {};\n',
    "ops/math/sum.cc": "CAPSTAN_OP_FAMILY(Sum) {}\n",
}


def check(files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "capi/src/floors.txt", folder)
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return subprocess.run([sys.executable, str(ROOT / ".ci/floors.py"), folder],
                              capture_output=True, text=True, check=False)


class FloorsTest(unittest.TestCase):
    def test_a_sound_tree_passes(self) -> None:
        result = check(SOUND)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "", ""))

    def test_each_breach_fails_and_is_named(self) -> None:
        breaches = [
            ("graph/a.cc", '#include "compiler/compile.h"', "higher floor"),
            ("graph/a.cc", "#include <compiler/compile.h>", "higher floor"),
            ("graph/a.cc", '#include "core/../compiler/compile.h"', "relative path"),
            ("graph/a.cc", '#include "proto/graph.pb.h"', "higher floor"),
            ("graph/a.h", "class Pass;", "declares Pass"),
            ("core/a.cc", "#include <sys/mman.h>", "operating system"),
            ("core/a.cc", '#include "windows.h"', "operating system"),
            ("session/a.cc", "CAPSTAN_OP_FAMILY(A) {}", "op family"),
            ("helpers/a.cc", "", "no folder"),
            ("a.cc", "", "no folder"),
        ]
        for name, text, complaint in breaches:
            with self.subTest(name=name, text=text):
                result = check(SOUND | {name: text})
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stdout, f"^.*{name} .*{complaint}.*\n$")


if __name__ == "__main__":
    unittest.main()
