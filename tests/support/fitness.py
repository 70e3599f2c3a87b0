"""Small fitness exports, for the sources of `coach`."""

import io

ZONE = "Europe/Vienna"
STRONG = b"Date,Workout Name,Duration,Exercise Name,Set Order,Weight,Reps\n"
SET = b"2021-02-10 16:46:13,Push,1h 5m,Bench,1,75.0,8\n"
CRONOMETER = b"Day,Time,Group,Food Name,Energy (kcal)\n"
WEIGHTS = b"Id,Date,WeightKg\n"
STEPS = b"Id,ActivityDate,TotalSteps\n"


def load(pack, source, file, **options):
    file = io.BytesIO(file) if isinstance(file, bytes) else file
    return pack.publish_file(file, source=source, **{"user": "ada", "timezone": ZONE} | options)
