#!/bin/sh
# Installs an Arm Python with ONNX Runtime and LiteRT in .venv-arm, for tests/shipping/export/test_arm.py.
# Its program .venv-arm/python runs under QEMU on any Linux. This needs micromamba and pip, and
# the test needs qemu-aarch64 and aarch64-linux-gnu-g++.
set -eu

folder=$(cd "$(dirname "$0")/.." && pwd)/.venv-arm
version=3.11
libc=$(aarch64-linux-gnu-g++ -print-file-name=ld-linux-aarch64.so.1)

micromamba create --yes --quiet --prefix "$folder/conda" --platform linux-aarch64 \
  --channel conda-forge "python=$version"
"${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --upgrade \
  --target "$folder/conda/lib/python$version/site-packages" --python-version "$version" \
  --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
  --platform manylinux2014_aarch64 --only-binary :all: onnxruntime ai-edge-litert

# QEMU looks for each file under this root first.
mkdir -p "$folder/root/proc"
ln -sfn "$(dirname "$libc")" "$folder/root/lib"
# ONNX Runtime crashes on the /proc/cpuinfo of an x86 machine, so this describes Cortex-A72 cores.
for core in $(seq 0 $(($(nproc --all) - 1))); do
  printf 'processor\t: %d\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n' "$core"
  printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done >"$folder/root/proc/cpuinfo"

cat >"$folder/python" <<'PROGRAM'
#!/bin/sh
folder=$(dirname "$0")
exec qemu-aarch64 -cpu cortex-a72 -L "$folder/root" "$folder/conda/bin/python" "$@"
PROGRAM
chmod +x "$folder/python"
"$folder/python" -c 'import platform; print("Installed Python for", platform.machine())'
