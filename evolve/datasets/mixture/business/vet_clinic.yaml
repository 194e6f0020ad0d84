dialect: sqlite
schema: |
  CREATE TABLE owner (owner_id INTEGER PRIMARY KEY, owner_name TEXT, suburb TEXT, mobile TEXT);
  CREATE TABLE vet (vet_id INTEGER PRIMARY KEY, vet_name TEXT, specialty TEXT);
  CREATE TABLE pet (pet_id INTEGER PRIMARY KEY, owner_id INTEGER REFERENCES owner(owner_id), pet_name TEXT, species TEXT, born DATE, neutered TEXT);
  CREATE TABLE visit (visit_id INTEGER PRIMARY KEY, pet_id INTEGER REFERENCES pet(pet_id), vet_id INTEGER REFERENCES vet(vet_id), visit_date DATE, reason TEXT, status_cd TEXT);
  CREATE TABLE bill (bill_id INTEGER PRIMARY KEY, visit_id INTEGER REFERENCES visit(visit_id), net DOUBLE, tax DOUBLE, settled BOOLEAN);
values:
  owner.suburb: [Ashfield, Newtown, Glebe, Manly]
  pet.species: [Dog, Cat, Rabbit, Bird]
  pet.neutered: [Y, N]
  vet.specialty: [Surgery, Dental, General]
  visit.reason: [Check-up, Vaccination, Injury, Illness]
  visit.status_cd: [C, X, B]
notes:
  glossary:
    gross: net plus tax
  descriptions:
    visit.status_cd: C is completed, X is cancelled, B is booked and upcoming
    bill.net: The charge before tax
own_rows: {visit: 'vet_id = :vet_id'}
attributes: {vet_id: 1}
questions:
- question: How many appointments were cancelled?
  sql: SELECT COUNT(*) FROM visit WHERE visit.status_cd = 'X'
- question: How many completed visits did each vet have?
  sql: SELECT vet.vet_name, COUNT(*) FROM vet JOIN visit ON vet.vet_id = visit.vet_id WHERE visit.status_cd = 'C' GROUP BY vet.vet_name
- question: What are my appointments next week?
  date: 2026-12-14
  sql: SELECT visit.visit_id, visit.visit_date FROM visit WHERE visit.vet_id = :vet_id AND visit.visit_date >= '2026-12-21' AND visit.visit_date < '2026-12-28'
- question: Gross billing in February 2025
  sql: SELECT SUM(bill.net + bill.tax) FROM bill JOIN visit ON bill.visit_id = visit.visit_id WHERE visit.visit_date >= '2025-02-01' AND visit.visit_date < '2025-03-01'
- question: How much is outstanding before tax?
  sql: SELECT SUM(bill.net) FROM bill WHERE bill.settled = 0
- question: Who has unpaid bills?
  sql: SELECT DISTINCT owner.owner_name FROM owner JOIN pet ON owner.owner_id = pet.owner_id JOIN visit ON pet.pet_id = visit.pet_id JOIN bill ON visit.visit_id = bill.visit_id WHERE bill.settled = 0
- question: How many dogs are registered?
  sql: SELECT COUNT(*) FROM pet WHERE pet.species = 'Dog'
- question: cats?
  follows: true
  sql: SELECT COUNT(*) FROM pet WHERE pet.species = 'Cat'
- question: Which cats are not neutered?
  sql: SELECT pet.pet_name FROM pet WHERE pet.species = 'Cat' AND pet.neutered = 'N'
- question: Who owns Biscuit, and what is their number?
  sql: SELECT owner.owner_name, owner.mobile FROM owner JOIN pet ON owner.owner_id = pet.owner_id WHERE pet.pet_name = 'Biscuit'
- question: What is the oldest animal?
  sql: SELECT pet.pet_name FROM pet ORDER BY pet.born LIMIT 1
- question: Owners with three or more pets
  sql: SELECT owner.owner_name FROM owner JOIN pet ON owner.owner_id = pet.owner_id GROUP BY owner.owner_name HAVING COUNT(*) >= 3
- question: Average charge by reason for the visit
  sql: SELECT visit.reason, AVG(bill.net) FROM visit JOIN bill ON visit.visit_id = bill.visit_id GROUP BY visit.reason
- question: How many checkups were there last year?
  date: 2027-01-03
  sql: SELECT COUNT(*) FROM visit WHERE visit.reason = 'Check-up' AND visit.visit_date >= '2026-01-01' AND visit.visit_date < '2027-01-01'
- question: Which pets have not been in since 2024?
  date: 2025-06-23
  sql: SELECT pet.pet_name FROM pet WHERE NOT pet.pet_id IN (SELECT visit.pet_id FROM visit WHERE visit.visit_date >= '2024-01-01')
- question: Which suburb do most clients live in?
  sql: SELECT owner.suburb FROM owner GROUP BY owner.suburb ORDER BY COUNT(*) DESC LIMIT 1
- question: Visits per year
  sql: SELECT STRFTIME('%Y', visit.visit_date), COUNT(*) FROM visit GROUP BY STRFTIME('%Y', visit.visit_date) ORDER BY STRFTIME('%Y', visit.visit_date)
- question: Which vets have treated rabbits?
  sql: SELECT DISTINCT vet.vet_name FROM vet JOIN visit ON vet.vet_id = visit.vet_id JOIN pet ON visit.pet_id = pet.pet_id WHERE pet.species = 'Rabbit'
- question: Each pet's most recent visit date
  date: 2025-07-28
  sql: SELECT pet.pet_name, MAX(visit.visit_date) FROM pet JOIN visit ON pet.pet_id = visit.pet_id GROUP BY pet.pet_name
- question: How much tax did we charge in Q3 2024?
  sql: SELECT SUM(bill.tax) FROM bill JOIN visit ON bill.visit_id = visit.visit_id WHERE visit.visit_date >= '2024-07-01' AND visit.visit_date < '2024-10-01'
- question: ¿Cuántos perros hay?
  sql: SELECT COUNT(*) FROM pet WHERE pet.species = 'Dog'
- question: How much does Biscuit weigh?
- question: Which medicines are prescribed most?
- question: Which owners have pet insurance?
