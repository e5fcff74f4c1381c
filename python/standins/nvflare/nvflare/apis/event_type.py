from nvflare._uncovered import Covered


class EventType(Covered):
    ABOUT_TO_START_RUN = "_about_to_start_run"
    START_RUN = "_start_run"
    SWAP_IN = "_swap_in"
    BEFORE_TASK_EXECUTION = "_before_task_execution"
    AFTER_TASK_EXECUTION = "_after_task_execution"
    ABOUT_TO_END_RUN = "_about_to_end_run"
    END_RUN = "_end_run"
    SWAP_OUT = "_swap_out"
    ABORT_TASK = "_abort_task"  # never fired: Covey stops the process instead
