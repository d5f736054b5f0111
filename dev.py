"""usage: python dev.py JOB, or ./dev JOB
  demo [DIR]          kill an orchestrator, and watch it recover
  console [ARGS]      the web console, on a sample journal
  test                the quick tests: all but those marked slow or postgres
  test --all          every test
  test PYTEST-ARGS    with a path, -k or -m: every test that matches, slow or not
  lint                ruff, mypy and the rules for imports
  docs [--serve]      build the manual as a site, in site/
  bench [ARGS]        the speed benchmarks
  lock                write the lock files again (needs uv)
Each job sets up .venv with the locked dependencies. That needs only Python 3.11+ and pip."""

import hashlib
import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV, LOCK = ROOT / ".venv", ROOT / "requirements.lock"


def in_venv(program):
    folder = sysconfig.get_path("scripts", "venv", {"base": VENV, "platbase": VENV})
    return Path(folder, program + (sysconfig.get_config_var("EXE") or ""))


def run(*command, **options):
    if code := subprocess.run(command, **options).returncode:
        sys.exit(code)


def become(*command):
    """Run the job itself, which is the one to hear Ctrl-C and to give the exit code."""
    if os.name == "posix":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)
    run(*command)


def install(name, option, lock):
    """Skipped while the lock and the project's metadata are unchanged."""
    stamp = VENV / f"installed-{name}"
    inputs = LOCK, lock, ROOT / "pyproject.toml"
    wanted = hashlib.sha256(b"".join(each.read_bytes() for each in inputs)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not in_venv("pip").exists():
        run(sys.executable, "-m", "venv", VENV)
    print("Installing into .venv ...", file=sys.stderr, flush=True)
    quietly = "--quiet", "--disable-pip-version-check"
    run(in_venv("python"), "-m", "pip", "install", *quietly, option, lock, "--editable", ROOT)
    stamp.write_text(wanted)


def demo(*arguments):
    install("demo", "--constraint", LOCK)
    become(in_venv("python"), ROOT / "docs/examples/orchestrator.py", *arguments or [ROOT / "docs"])


def console(*arguments):
    install("dev", "--requirement", LOCK)
    become(in_venv("python"), ROOT / "docs/examples/console_sample.py", *arguments)


def test(*arguments):
    install("dev", "--requirement", LOCK)
    os.chdir(ROOT)
    # Hundreds of child processes would each compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PATH"] = f"{in_venv('python').parent}{os.pathsep}{os.environ.get('PATH', '')}"
    in_parallel = "--numprocesses", "auto", "--dist", "worksteal"
    become(in_venv("python"), "-P", "-m", "pytest", *in_parallel, "--quick", *arguments)


def lint():
    install("dev", "--requirement", LOCK)
    os.chdir(ROOT)
    run(in_venv("ruff"), "check")
    run(in_venv("ruff"), "format", "--check")
    run(in_venv("mypy"))
    run(in_venv("lint-imports"))


def docs(*arguments):
    if arguments not in ((), ("--serve",)):
        sys.exit("The only option of docs is --serve.")
    install("docs", "--requirement", ROOT / "docs/requirements.lock")
    os.environ["PATH"] = f"{in_venv('python').parent}{os.pathsep}{os.environ.get('PATH', '')}"
    python, site = in_venv("python"), ROOT / "site"
    run(python, ROOT / "docs/build_site.py", site)
    if arguments:  # A browser does not let a page that it opens as a file search.
        become(python, "-m", "http.server", "--bind", "127.0.0.1", "--directory", site)


def bench(*arguments):
    install("bench", "--requirement", ROOT / "benchmarks/requirements.lock")
    os.chdir(ROOT)
    become(in_venv("python"), "-m", "benchmarks.speed", *arguments)


def lock(*arguments):
    def write(file, options, stdin=None):
        common = "--quiet --universal --python-version 3.11 --no-header --no-annotate"
        command = (
            "uv",
            "pip",
            "compile",
            *common.split(),
            *arguments,
            "pyproject.toml",
            *options.split(),
        )
        run(*command, "--output-file", file, cwd=ROOT, input=stdin, text=True)

    write("requirements.lock", "--all-extras --group dev")
    write(
        "benchmarks/requirements.lock",
        "--extra postgres --extra langgraph --group bench --constraint requirements.lock",
    )
    write("docs/requirements.lock", "--group docs --constraint requirements.lock")
    # Each lower bound, as a pin. The two agent SDKs would force a newer Starlette; their own
    # bounds are the versions in requirements.lock.
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    listed = project[project.index("\ndependencies") : project.index("\ndev = ")]
    bounds = re.findall(r'"([\w.-]+)(?:\[[^]]*])?>=([^",;]*)', listed)
    write(
        ".ci/oldest.lock",
        "--extra postgres --extra otel --extra console --extra langgraph --extra encryption "
        "--group test --constraint -",
        stdin="".join(f"{name}=={version}\n" for name, version in bounds),
    )


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("This needs Python 3.11 or later. For ./dev, name one in the variable PYTHON.")
    jobs = {job.__name__: job for job in (demo, console, test, lint, docs, bench, lock)}
    name, *rest = sys.argv[1:] or ["help"]
    if name not in jobs or (name == "lint" and rest):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    jobs[name](*rest)
