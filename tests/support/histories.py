"""Random histories for the `coach` and `support` specs, full of ties, corrections and texts near their bounds."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from tests.support.events import RandomStudy

SUPPORT = str(Path(__file__).parents[2] / "examples" / "support.py")
NOW = datetime(2026, 3, 10, 16, 20, tzinfo=UTC)
"""Two days after the clocks went forward in Los Angeles, and already tomorrow in Tokyo."""
ZONES = ("Asia/Tokyo", "America/Los_Angeles", "Asia/Kathmandu", "Pacific/Kiritimati", None)


class _RandomHistory(RandomStudy):
    def event(self, user, number, count):
        random = self.random
        days = random.choice((1, 16, 16, 90, 200))
        self.time = NOW + timedelta(hours=20) - timedelta(minutes=15 * random.randrange(96 * days))
        zone = timezone(timedelta(minutes=random.choice((0, 345, -480))))
        event_type, data = self.data()
        time = self.time.astimezone(zone).isoformat()
        return {"id": f"e{number}", "type": event_type, "subject": user, "time": time, "data": data}

    def given(self, **fields):
        return {name: value for name, value in fields.items() if self.random.random() < 0.7}

    def several(self, make, most):
        return [make() for _ in range(self.random.choice((0, 1, 2, 2, 5, most, most + 1)))]

    def amount(self, least, most):
        return self.random.randrange(4 * least, 4 * most) / 4


class RandomCoach(_RandomHistory):
    def data(self):
        random, text, given, amount = self.random, self.text, self.given, self.amount
        few, many = {"id": f"é{random.randrange(8)}"}, {"id": f"n{random.randrange(200)}"}
        nouns = "profile routine goal preset recipe measurement checkin water fast supplement metric action"
        noun = random.choice([*nouns.split(), *["food", "workout", "health", "health", "memory", "memory"] * 2])
        if noun in ("goal", "preset", "recipe", "food", "workout") and random.random() < 0.15:
            return f"{noun}.deleted", many if noun in ("food", "workout") else few
        match noun:
            case "profile":
                body = self.some(name="Ada", allergies=["nuts"], age=30, weight_kg=amount(60, 70), diet=text(500))
                return "profile.updated", body | given(timezone=random.choice(ZONES))
            case "routine":
                day = random.choice(("mon", "tue", "wed", "thu", "fri", "sat", "sun"))
                return "routine.set", {"day": day, "preset_id": few["id"]}
            case "goal":
                return "goal.saved", few | {"title": f"G{text(9)}"} | given(detail=text(500))
            case "preset":
                items = self.several(lambda: {"name": text(100), **given(sets=3, reps=8)}, 12)
                return "preset.saved", few | {"name": f"P{text(9)}"} | given(items=items)
            case "recipe":
                ingredients = self.several(lambda: {"name": "Oats", **given(grams=amount(1, 99))}, 12)
                return "recipe.saved", few | {"name": f"R{text(9)}"} | given(ingredients=ingredients)
            case "food":
                return "food.logged", many | {"name": text(100)} | given(kcal=amount(0, 900), fat=amount(0, 40))
            case "workout":
                return "workout.logged", many | {"exercises": self.several(self.exercise, 12)}
            case "health":
                sleep, pulse, hrv = amount(250, 520), amount(45, 70), amount(40, 80)
                readings = self.some(steps=amount(1, 9000), sleep_minutes=sleep, resting_hr=pulse, hrv=hrv)
                return "health.recorded", {"date": str(self.time.date() - timedelta(random.randrange(9)))} | readings
            case "memory":
                key = random.choice(("k{}", " K{} ")).format(random.randrange(random.choice((5, 200))))
                source = given(source=random.choice(("coach", "coach", "import", "user", "Manual", "ONBOARDING")))
                if random.random() < 0.2:
                    return "memory.deleted", {"key": key} | source
                category = given(category=random.choice(("taste", "plans", "plans", "Injury", "allergy")))
                return "memory.saved", {"key": key, "value": text(500)} | category | source
        return {
            "measurement": ("measurement.logged", given(weight_kg=amount(60, 70), waist_cm=amount(70, 90))),
            "checkin": ("checkin.logged", given(mood=random.randint(1, 10), note=text(500))),
            "water": ("water.logged", {"ml": random.randrange(900)}),
            "fast": ("fast.logged", {"hours": random.randrange(48) / 2}),
            "supplement": ("supplement.logged", {"name": text(100)}),
            "metric": ("metric.recorded", {"name": random.choice(("Plank", "Hang")), "value": amount(-9, 9)}),
            "action": ("action.recorded", {"action": text(100)}),
        }[noun]

    def exercise(self):
        def done():
            load = self.given(reps=self.random.randrange(16), weight=self.amount(60, 70))
            return load | ({"warmup": True} if self.random.random() < 0.2 else {})

        count = self.random.choice((0, 1, 1, 2, 2, 3, 11))
        return {"name": f"Lift {self.random.randrange(10)}", "sets": [done() for _ in range(count)]}


class RandomSupport(_RandomHistory):
    def data(self):
        random, text = self.random, self.text
        position = {"log_file": f"bin.00{random.randrange(2)}", "log_position": random.randrange(300), "log_row": 0}
        ticket = {"id": f"t{random.randrange(18)}", **position}
        match random.choice(("account", "activity", "activity", "turn", "turn", "turn", "change", "change", "delete")):
            case "account":
                return "account.identified", self.some(name=text(100), email="ada@example.com", plan=text(100))
            case "activity":
                return "activity.tracked", {"event": text(100), **self.some(detail=text(200))}
            case "turn":
                turn = {"role": random.choice(("customer", "agent")), "text": text(random.choice((200, 800)))}
                return "turn.added", {"conversation_id": f"c{random.randrange(5)}", **turn}
            case "change":
                status = random.choice(("open", "open", "pending", "pending", "solved", "Closed"))
                description = self.some(description=text(random.choice((150, 600))))
                return "ticket.changed", ticket | {"title": text(100), "status": status, **description}
        return "ticket.deleted", ticket if random.random() < 0.3 else ticket | {"id": "gone"}
