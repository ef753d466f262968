import ast
from pathlib import Path

import sameid

LEVELS = {
    "core": 0,
    "reference": 1,
    "scoring": 1,
    "models": 2,
    "evaluation": 3,
    "features": 3,
    "io": 4,
    "experiment": 5,
    "cli": 6,
}


def test_imports_point_one_way():
    root, checked = Path(sameid.__file__).parent, 0
    for path in root.glob("*/**/*.py"):
        layer = path.relative_to(root).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sameid."):
                other, checked = node.module.split(".")[1], checked + 1
                assert other == layer or LEVELS[other] < LEVELS[layer], (
                    f"{path} imports {node.module}"
                )
                assert other != "reference" or layer == "reference"
    assert checked > 100
