"""Go, cargo, cmake and Maven."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator

from gaterunner.onboard.project import Project, words

from .common import FAULT, Use, folder_globs, lies_in, outermost, row, scripts_among, test_folder


def find(workspace: Project) -> Iterator[Use]:
    modules = workspace.packages("go.mod")
    for folder in modules:  # `go test ./...` stops at another module
        inner = [
            os.path.relpath(other, folder or ".") for other in modules if other != folder and lies_in(other, folder)
        ]
        yield from _go(workspace.inside(folder).without(inner))
    if modules:
        yield Use("gofmt", workspace, targets=["."])
    for manifest, finder in {"Cargo.toml": _cargo, "CMakeLists.txt": _cmake, "pom.xml": _maven}.items():
        for folder in outermost(workspace.packages(manifest)):
            yield from finder(workspace.inside(folder))


def _go(module: Project) -> Iterator[Use]:
    files = [file for file in module.named("*_test.go") if not re.search(r"(^|/)(vendor|testdata)/", file)]
    if module.folder and not files:
        return
    fault = f"{FAULT}/fault_test.go"  # a package of its own, so that it fits whatever the others are called
    if module.shows(row("go-vet")["signs"]):
        yield Use("go-vet", module, targets=["./..."], fault=fault)
    # A Go package named `test` is often a library, so only a folder of tests alone is taken whole.
    apart = [file for file in files if (folder := test_folder(file)) and _has_only_go_tests(module.inside(folder))]
    yield Use("go", module, targets=["./..."], fault=fault, tests=folder_globs(apart))
    yield Use("go-coverage", module, targets=["./..."])
    updaters = [file for file in files if 'flag.Bool("update"' in module.read(file)]
    if updaters:
        folders = dict.fromkeys(os.path.join(".", os.path.dirname(file)) for file in updaters)
        yield Use("go-snapshots", module, targets=[folder for folder in folders if re.fullmatch(r"[\w./-]+", folder)])


def _has_only_go_tests(folder: Project) -> bool:
    return folder.named("*.go") == folder.named("*_test.go")


def _cargo(project: Project) -> Iterator[Use]:
    crates = project.packages("Cargo.toml")
    members = project.section("Cargo.toml", "workspace")
    chosen = [os.path.normpath(name) for name in words((members or {}).get("default-members"))]
    fill = {"options": "--workspace" if members is not None and not chosen else ""}
    packages = [crate for crate in crates if project.search(r"^\[package\]", os.path.join(crate, "Cargo.toml"))]
    home = next((crate for crate in packages if not chosen or crate in chosen), None)

    use = Use("cargo", project, fill)
    use.judges = [glob.escape(os.path.join(crate, "Cargo.toml")) for crate in crates]
    use.tests = [glob.escape(os.path.join(crate, "tests")) + "/**" for crate in packages]
    use.tests += folder_globs(project.named("*.rs")) + list(map(glob.escape, project.named("tests.rs", "*_tests.rs")))
    if home is not None:
        own = project.inside(home)
        is_listed = own.search(r"^autotests\s*=\s*false", "Cargo.toml")
        listed = own.search(r'^\[\[test\]\][^\[]*?^path\s*=\s*"([^"]+)"', "Cargo.toml")
        name = (listed and listed[1]) if is_listed else f"tests/{FAULT}.rs"
        use.fault = name and os.path.join(home, name)
    if project.shows(row("clippy")["signs"]):
        yield Use("clippy", project, fill, fault=use.fault)
        yield Use("clippy-fix", project, fill)
    yield use
    if project.named("*.snap"):
        yield Use("cargo-snapshots", project, fill)
    yield Use("rustfmt", project)


def _cmake(project: Project) -> Iterator[Use]:
    lists = project.named("CMakeLists.txt", "*.cmake")
    source = "\n".join(map(project.read, lists))
    if not re.search(r"(?i)\b(enable_testing|add_test)\s*\(|include\s*\(\s*CTest", source):
        return
    # Switches such as FOO_BUILD_TESTS, but not those for tests that need more than a compiler.
    switch = r"(?i)\boption\s*\(\s*((?:[a-z0-9]+_)?(?:(?:BUILD|ENABLE|WITH)_)?(?:UNIT_?)?TEST(?:S|ING)?)\s"
    switches = [name for name in re.findall(switch, source) if not re.search(r"(?i)NO_|DISABLE|SKIP|FUZZ|CUDA", name)]
    build = next(name for name in ("build", "build-gates", f"build-{FAULT}") if name not in project.folders)
    use = Use("cmake", project, fault="CMakeLists.txt", outputs=[build])
    use.fill = {"build": build, "options": " ".join(f"-D{name}=ON" for name in dict.fromkeys(switches))}
    use.tests = folder_globs(project.files)
    loose = [
        file for file in project.files if re.fullmatch(r"(.*[/_-])?(unit)?tests?([_-][^/]*)?\.(c|cc|cpp|cxx)", file)
    ]
    use.tests += [glob.escape(file) for file in loose if not test_folder(file)]
    # A list among the tests is where a caller registers a new one, so it stays a test.
    use.judges = [glob.escape(file) for file in lists if not test_folder(file)]
    use.judges += [file for file in scripts_among(project, re.split(r"[\s()}]+/?", source)) if not test_folder(file)]
    yield use


def _maven(project: Project) -> Iterator[Use]:
    modules = project.packages("pom.xml")
    use = Use("maven", project)
    classes = [os.path.join(module, "target", name) for module in modules for name in ("classes", "test-classes")]
    use.fill["classes"] = shlex.join(folder for folder in classes if folder not in project.folders)
    use.judges = [glob.escape(os.path.join(module, "pom.xml")) for module in modules]
    use.tests = [glob.escape(os.path.join(module, "src/test")) + "/**" for module in modules]
    for file in project.named("*Test.java", "*Tests.java", "Test*.java"):
        module, found, _ = file.partition("src/test/java/")
        if found and (
            annotation := re.search(r"org\.(junit(\.jupiter\.api)?|testng\.annotations)", project.read(file))
        ):
            use.fault = f"{module}{found}GaterunnerFaultTest.java"
            use.fill["annotation"] = f"{annotation[0]}.Test"
            break
    yield use
