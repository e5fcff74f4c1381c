from nvflare._uncovered import Covered


class ReturnCode(Covered):
    OK = "OK"
    BAD_PEER_CONTEXT = "BAD_PEER_CONTEXT"
    BAD_REQUEST_DATA = "BAD_REQUEST_DATA"
    BAD_TASK_DATA = "BAD_TASK_DATA"
    EMPTY_RESULT = "EMPTY_RESULT"
    ERROR = "ERROR"
    EXECUTION_EXCEPTION = "EXECUTION_EXCEPTION"
    EXECUTION_RESULT_ERROR = "EXECUTION_RESULT_ERROR"
    MODEL_UNRECOGNIZED = "MODEL_UNRECOGNIZED"
    TASK_ABORTED = "TASK_ABORTED"
    TASK_UNKNOWN = "TASK_UNKNOWN"
    TASK_UNSUPPORTED = "TASK_UNSUPPORTED"
    VALIDATE_TYPE_UNKNOWN = "VALIDATE_TYPE_UNKNOWN"


class _SharedKeys(Covered):
    APP_ROOT = "__app_root__"
    CLIENT_NAME = "__client_name__"
    CURRENT_JOB_ID = "__current_job_id__"
    RUN_ABORT_SIGNAL = "__run_abort_signal__"
    TASK_DATA = "__task_data__"
    TASK_NAME = "__task_name__"
    TASK_RESULT = "__task_result__"
    WORKSPACE_OBJECT = "__workspace_object__"
    WORKSPACE_ROOT = "__workspace_root__"


class ReservedKey(_SharedKeys):
    IDENTITY_NAME = "__identity_name__"
    RUN_NUM = "__run_num__"


class FLContextKey(_SharedKeys):
    CURRENT_RUN = ReservedKey.RUN_NUM


class FLMetaKey(Covered):
    NUM_STEPS_CURRENT_ROUND = "NUM_STEPS_CURRENT_ROUND"
    INITIAL_METRICS = "initial_metrics"
    VALIDATE_TYPE = "validate_type"
    START_ROUND = "start_round"
    CURRENT_ROUND = "current_round"
    TOTAL_ROUNDS = "total_rounds"
    JOB_ID = "job_id"
    SITE_NAME = "site_name"
