"""Questions in the database's own nouns, about what it does not hold."""

import re

from evolve.datasets.synthetic.composer import Candidate, Composer

# Each subject, with the starts of words that would show that the database may hold it after all.
_OF_PEOPLE = {
    "blood type": "blood",
    "shoe size": "shoe",
    "marital status": "marit|marri|spouse",
    "native language": "language|locale",
    "political party": "politic|party",
    "hobby": "hobb|interest",
    "religion": "relig",
}
_OF_THINGS = {
    "certification": "certif",
    "patent status": "patent",
    "packaging material": "packag|material",
    "risk class": "risk",
}
_NUMBERS = {
    "satisfaction score": "satisf|nps|survey|review|feedback",
    "carbon footprint": "carbon|emission|co2",
    "number of social media followers": "follower|social",
    "credit score": "credit",
    "insurance premium": "insur|premium",
}
_TABLES = {
    "support tickets": "ticket|support case|issue",
    "website visits": "visit|web|session|page",
    "marketing campaigns": "campaign|marketing|promo|offer",
    "lawsuits": "lawsuit|legal|court",
    "job applications": "applica|candidate|recruit",
    "complaints": "complain|ticket|feedback",
    "warranty claims": "warrant|claim",
    "parking permits": "parking|permit",
    "safety inspections": "safety|inspect",
    "phone calls": "call",
}


async def unanswerable(composer: Composer) -> Candidate:
    entity = composer.entity(lambda entity: 1 if entity.label else 0.05)
    subjects, wording = composer.choose(
        [
            (
                _OF_PEOPLE if entity.is_person else _OF_THINGS,
                (
                    "{List the <rows> with their <x>.|How many <rows> are there per <x>?"
                    "|What is the most common <x> of <rows>?}"
                ),
            ),
            (_NUMBERS, "{What is the average <x> of <rows>?|Which <row> has the highest <x>?|Top 5 <rows> by <x>}"),
            (
                _TABLES,
                (
                    "{How many <x> {are there|did we have last year}?|Which <row> has the most <x>?"
                    "|Number of <x> {by month|per <row>}|List the latest <x>.}"
                ),
            ),
        ]
    )
    absent = [subject for subject, signs in subjects.items() if not re.search(signs, composer.vocabulary)]
    question = composer.say(
        wording, x=composer.choose(absent), row=composer.word(entity.nouns), rows=composer.plural(entity.nouns)
    )
    return Candidate(question, None)
