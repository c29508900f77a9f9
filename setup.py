"""Ships the top-level NeuroNet.cl inside the package. Everything else is in setup.cfg."""

import os

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self):
        super().run()
        if not self.editable_mode:
            self.copy_file("NeuroNet.cl", os.path.join(self.build_lib, "neuronet", "NeuroNet.cl"))


setup(cmdclass={"build_py": BuildWithKernels})
