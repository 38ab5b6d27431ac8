"""64-bit Arm."""

from tvmlite._targets.architecture import Architecture, Features, VectorUnit


class AArch64(Architecture):
    name = "aarch64"

    def vector_unit(self, features: Features) -> VectorUnit:
        return VectorUnit(16, 32, has_fma=True)
