import traceback


def secure_format_exception(e: BaseException) -> str:
    return f"{type(e).__name__}: {e}"


def secure_format_traceback() -> str:
    return traceback.format_exc()
