import pytest
from support import FIXTURES

import tf_custom_ops as tfops


@pytest.fixture
def load_kernel(write):
    """Loads a hand-written OpKernel. Only a tiny file of settings differs, which compiles fast."""

    def load(name, value, output="y: int32", length=0, labels=("",), once=False, file="settings"):
        listed = ", ".join(f'"{label}"' for label in labels)
        text = f"""
            const char *op_names[2] = {{"{name}"}}, *kernel_names[2] = {{"{name}"}};
            const char *kernel_labels[3] = {{{listed}}}, *output_spec = "{output}", *doc = "";
            int length = {length};
            int Value() {{ return {value}; }}
        """
        if once:  # TensorFlow accepts only one C++ gradient for an op.
            text += "void RegisterGradient(); static int once = (RegisterGradient(), 0);"
        return tfops.load([FIXTURES / "configurable_op.cc", write(f"{file}.cc", text)])

    return load
