"""The tasks, by their names in the model file and on the command line."""

from askless.tasks.base import Task
from askless.tasks.classify import Classify
from askless.tasks.regress import Regress
from askless.tasks.several import Several
from askless.tasks.treat import Treat

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classify, Regress, Treat, Several)}
