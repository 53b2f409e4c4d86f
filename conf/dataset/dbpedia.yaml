# Lehmann et al. 2015; Zhang, Zhao and LeCun 2015. The input is the abstract, without the title.
defaults: [_hub, _self_]
name: dbpedia
hub: fancyzhx/dbpedia_14
text: content
classes:
  - Company
  - EducationalInstitution
  - Artist
  - Athlete
  - OfficeHolder
  - MeanOfTransportation
  - Building
  - NaturalPlace
  - Village
  - Animal
  - Plant
  - Album
  - Film
  - WrittenWork
template: "Input: {text}\nType:"
words:
  Company: company
  EducationalInstitution: school
  Artist: artist
  Athlete: athlete
  OfficeHolder: politics
  MeanOfTransportation: transportation
  Building: building
  NaturalPlace: nature
  Village: village
  Animal: animal
  Plant: plant
  Album: album
  Film: film
  WrittenWork: book
balanced: false # as the ordering paper's Table 4 has it
