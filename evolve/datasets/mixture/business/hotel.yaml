dialect: sqlite
schema: |
  CREATE TABLE Property (PropertyId INTEGER PRIMARY KEY, Name TEXT, City TEXT, Stars INTEGER);
  CREATE TABLE Guest (GuestId INTEGER PRIMARY KEY, FullName TEXT, Nationality TEXT, Phone TEXT, IsVip BOOLEAN);
  CREATE TABLE Room (RoomId INTEGER PRIMARY KEY, PropertyId INTEGER REFERENCES Property(PropertyId), Number INTEGER, RoomType TEXT, NightlyRate DOUBLE);
  CREATE TABLE Booking (BookingId INTEGER PRIMARY KEY, GuestId INTEGER REFERENCES Guest(GuestId), RoomId INTEGER REFERENCES Room(RoomId), CheckIn DATE, CheckOut DATE, Adults INTEGER, Source TEXT, State TEXT);
  CREATE TABLE Payment (PaymentId INTEGER PRIMARY KEY, BookingId INTEGER REFERENCES Booking(BookingId), PaidAt TIMESTAMP, Amount DOUBLE, Method TEXT);
values:
  Property.Name: [Seaview, Old Mill, Grand Central, Pine Lodge]
  Property.City: [Porto, Vienna, Kyoto, Denver]
  Room.RoomType: [Single, Double, Suite, Family]
  Guest.Nationality: [US, DE, KR, BR, FR, JP]
  Booking.Source: [Direct, Agency, Online]
  Booking.State: [Confirmed, Checked Out, No Show, Cancelled]
  Payment.Method: [card, cash, bank_transfer, voucher]
notes:
  glossary:
    takings: the sum of Payment.Amount
  descriptions:
    Guest.Nationality: ISO code of the country on the passport
own_rows: {Room: 'PropertyId = :propertyid'}
attributes: {propertyid: 1}
questions:
- question: How many reservations start tomorrow?
  date: 2025-07-13
  sql: SELECT COUNT(*) FROM Booking WHERE Booking.CheckIn >= '2025-07-14' AND Booking.CheckIn < '2025-07-15'
- question: What were the takings last week?
  date: 2025-08-28
  sql: SELECT SUM(Payment.Amount) FROM Payment WHERE Payment.PaidAt >= '2025-08-18' AND Payment.PaidAt < '2025-08-25'
- question: Takings per hotel
  sql: SELECT Property.Name, SUM(Payment.Amount) FROM Property JOIN Room ON Property.PropertyId = Room.PropertyId JOIN Booking ON Room.RoomId = Booking.RoomId JOIN Payment ON Booking.BookingId = Payment.BookingId GROUP BY Property.Name
- question: Which is highest?
  follows: true
  sql: SELECT Property.Name FROM Property JOIN Room ON Property.PropertyId = Room.PropertyId JOIN Booking ON Room.RoomId = Booking.RoomId JOIN Payment ON Booking.BookingId = Payment.BookingId GROUP BY Property.Name ORDER BY SUM(Payment.Amount) DESC LIMIT 1
- question: How much was paid by bank transfer?
  sql: SELECT SUM(Payment.Amount) FROM Payment WHERE Payment.Method = 'bank_transfer'
- question: What about cash?
  follows: true
  sql: SELECT SUM(Payment.Amount) FROM Payment WHERE Payment.Method = 'cash'
- question: What is the most common way to pay?
  sql: SELECT Payment.Method FROM Payment GROUP BY Payment.Method ORDER BY COUNT(*) DESC LIMIT 1
- question: How many German guests have we had?
  sql: SELECT COUNT(*) FROM Guest WHERE Guest.Nationality = 'DE'
- question: Names of the guests from Brazil
  sql: SELECT Guest.FullName FROM Guest WHERE Guest.Nationality = 'BR'
- question: Who are our VIPs?
  sql: SELECT Guest.FullName FROM Guest WHERE Guest.IsVip = 1
- question: How long is the average stay?
  sql: SELECT AVG(JULIANDAY(Booking.CheckOut) - JULIANDAY(Booking.CheckIn)) FROM Booking
- question: What is the cancellation rate?
  sql: SELECT 100.0 * SUM(CASE WHEN Booking.State = 'Cancelled' THEN 1 ELSE 0 END) / COUNT(*) FROM Booking
- question: No-shows by booking source
  sql: SELECT Booking.Source, COUNT(*) FROM Booking WHERE Booking.State = 'No Show' GROUP BY Booking.Source
- question: How many suites does the Old Mill have?
  sql: SELECT COUNT(*) FROM Room JOIN Property ON Room.PropertyId = Property.PropertyId WHERE Property.Name = 'Old Mill' AND Room.RoomType = 'Suite'
- question: What's the cheapest double room in Vienna?
  sql: SELECT Room.Number, Room.NightlyRate FROM Room JOIN Property ON Room.PropertyId = Property.PropertyId WHERE Room.RoomType = 'Double' AND Property.City = 'Vienna' ORDER BY Room.NightlyRate LIMIT 1
- question: Which guests have stayed at least twice?
  sql: SELECT Guest.FullName FROM Guest JOIN Booking ON Guest.GuestId = Booking.GuestId GROUP BY Guest.FullName HAVING COUNT(*) >= 2
- question: How can I phone Ingrid Solberg?
  sql: SELECT Guest.Phone FROM Guest WHERE Guest.FullName = 'Ingrid Solberg'
- question: How much has Ingrid Solberg paid in total?
  sql: SELECT SUM(Payment.Amount) FROM Payment JOIN Booking ON Payment.BookingId = Booking.BookingId JOIN Guest ON Booking.GuestId = Guest.GuestId WHERE Guest.FullName = 'Ingrid Solberg'
- question: Bookings per month in 2024
  sql: SELECT STRFTIME('%Y-%m', Booking.CheckIn), COUNT(*) FROM Booking WHERE Booking.CheckIn >= '2024-01-01' AND Booking.CheckIn < '2025-01-01' GROUP BY STRFTIME('%Y-%m', Booking.CheckIn) ORDER BY STRFTIME('%Y-%m', Booking.CheckIn)
- question: Which bookings have no payment?
  sql: SELECT Booking.BookingId FROM Booking WHERE NOT Booking.BookingId IN (SELECT Payment.BookingId FROM Payment)
- question: How many rooms does my hotel have?
  sql: SELECT COUNT(*) FROM Room WHERE Room.PropertyId = :propertyid
- question: Who checked in on 3 July 2024?
  sql: SELECT Guest.FullName FROM Guest JOIN Booking ON Guest.GuestId = Booking.GuestId WHERE Booking.CheckIn >= '2024-07-03' AND Booking.CheckIn < '2024-07-04'
- question: Which room type is booked most?
  sql: SELECT Room.RoomType FROM Room JOIN Booking ON Room.RoomId = Booking.RoomId GROUP BY Room.RoomType ORDER BY COUNT(*) DESC LIMIT 1
- question: What is the status of booking 5521?
  sql: SELECT Booking.State FROM Booking WHERE Booking.BookingId = 5521
- question: Number and value of payments for each method
  sql: SELECT Payment.Method, COUNT(*), SUM(Payment.Amount) FROM Payment GROUP BY Payment.Method
- question: How many bookings were not made directly?
  sql: SELECT COUNT(*) FROM Booking WHERE Booking.Source <> 'Direct'
- question: Which hotels has Marco Deluca stayed at?
  sql: SELECT DISTINCT Property.Name FROM Property JOIN Room ON Property.PropertyId = Room.PropertyId JOIN Booking ON Room.RoomId = Booking.RoomId JOIN Guest ON Booking.GuestId = Guest.GuestId WHERE Guest.FullName = 'Marco Deluca'
- question: Payments over 500 since January 2024
  date: 2025-10-17
  sql: SELECT Payment.PaymentId, Payment.Amount FROM Payment WHERE Payment.Amount > 500 AND Payment.PaidAt >= '2024-01-01' AND Payment.PaidAt < '2025-10-18'
- question: 취소된 예약은 몇 건인가요?
  sql: SELECT COUNT(*) FROM Booking WHERE Booking.State = 'Cancelled'
- question: 결제 수단별 결제 금액 합계
  sql: SELECT Payment.Method, SUM(Payment.Amount) FROM Payment GROUP BY Payment.Method
- question: 한국 손님 명단
  sql: SELECT Guest.FullName FROM Guest WHERE Guest.Nationality = 'KR'
- question: Combien de chambres y a-t-il à Porto ?
  sql: SELECT COUNT(*) FROM Room JOIN Property ON Room.PropertyId = Property.PropertyId WHERE Property.City = 'Porto'
- question: Which rooms have a balcony?
- question: How old is our average guest?
  date: 2027-04-15
- question: How many breakfasts were served today?
  date: 2025-06-02
- question: Which cleaner does the most rooms?
- question: Tell me a joke
