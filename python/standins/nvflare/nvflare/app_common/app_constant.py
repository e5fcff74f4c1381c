from nvflare._uncovered import Covered


class AppConstants(Covered):
    TASK_TRAIN = "train"
    TASK_VALIDATION = "validate"
    TASK_SUBMIT_MODEL = "submit_model"
    TASK_GET_WEIGHTS = "get_weights"
    START_ROUND = "start_round"
    CURRENT_ROUND = "current_round"
    CONTRIBUTION_ROUND = "contribution_round"
    NUM_ROUNDS = "num_rounds"
    MODEL_OWNER = "_model_owner_"
    VALIDATE_TYPE = "_validate_type"
    SUBMIT_MODEL_NAME = "submit_model_name"
    DEFAULT_MODEL_DIR = "models"


class ModelName(Covered):
    BEST_MODEL = "best_model"
    FINAL_MODEL = "final_model"


class ValidateType(Covered):
    BEFORE_TRAIN_VALIDATE = "before_train_validate"
    MODEL_VALIDATE = "model_validate"
