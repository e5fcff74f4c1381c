from nvflare._uncovered import Covered


class NPConstants(Covered):
    NUMPY_KEY = "numpy_key"
